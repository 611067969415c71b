"""Looking back at alerts and hosts, from a file or a live namespace alike."""
