"""Feature encoding and pcStream: from a record to a state."""
