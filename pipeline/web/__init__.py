"""The console and the one-file report, which are made from the same templates."""
