"""Exactly-once delivery: reading in order, committing, and sending on."""
