"""Sensor formats, read into one columnar batch of connections."""
