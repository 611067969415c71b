"""The CSV file of `detect --scores`. It holds numbers only."""

from typing import BinaryIO

import polars as pl

from pipeline.detector.stages.score import MEASURES

COLUMNS = ("row", "score", "flagged", "state", *MEASURES)


class ScoreFile:
    def __init__(self, file: BinaryIO) -> None:
        self._file, self._rows = file, 0
        file.write(f"{','.join(COLUMNS)}\n".encode())

    def write(self, scored: pl.DataFrame) -> None:
        self.skip_to(scored["row"][0])
        columns = scored.select(COLUMNS).cast({"flagged": pl.UInt8})
        columns.write_csv(self._file, include_header=False)
        self._rows += len(scored)

    def skip_to(self, row: int) -> None:
        """The rows that warm-up took have no score."""
        blank = "," * (len(COLUMNS) - 3)
        self._file.write("".join(f"{r},,0{blank}\n" for r in range(self._rows, row)).encode())
        self._file.flush()
        self._rows = max(row, self._rows)
