"""`rarepath read`."""

import sys

from pipeline.cli.reading import Columns, Files, Format, reading


def command(files: Files, format: Format = None, columns: Columns = None) -> None:
    """Print the records as they are understood, as JSON lines in the native format."""
    from pipeline.records.formats.native import native_json

    with reading(files, format, columns=columns) as batches:
        for batch in batches:
            sys.stdout.write(native_json(batch))
            sys.stdout.flush()
