"""Runs in one process, from batches of records to the files that a user asked for."""
