"""Sensor formats, read into one columnar batch of connections."""

from pipeline.records.files import as_batch, read_files
from pipeline.records.formats.native import native_lines
from pipeline.records.messages import Parsed, Rejection, parse_messages
from pipeline.records.tally import Tally

__all__ = [
    "Parsed",
    "Rejection",
    "Tally",
    "as_batch",
    "native_lines",
    "parse_messages",
    "read_files",
]
