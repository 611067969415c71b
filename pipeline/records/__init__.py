"""Sensor formats, read into one columnar batch of connections."""

from pipeline.records.files import Tally, read_files
from pipeline.records.formats.native import native_lines
from pipeline.records.messages import Parsed, Rejection, parse_messages

__all__ = ["Parsed", "Rejection", "Tally", "native_lines", "parse_messages", "read_files"]
