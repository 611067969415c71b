"""The CSV file of `detect --scores`."""

from pathlib import Path

import polars as pl

from pipeline.detector.stages.score import EVIDENCE, MEASURES
from pipeline.outputs import LineFile

COLUMNS = ("row", "score", "flagged", "state", *MEASURES)
DETAILS = (
    "ts", "src_ip", "src_port", "dst_ip", "dst_port", "proto", "id", "line", "threshold", "cause",
    "allowed", *(f"evidence_{name}" for name in EVIDENCE),
)  # fmt: skip


def _as_text(name: str) -> pl.Expr:
    """A spreadsheet would make a formula, a number or more cells of some text from a record."""
    return pl.col(name).str.replace_all(r"[;\pC]", "_").str.replace(r"^([^A-Za-z])", "'$1")


_TIME = (pl.col("ts") * 1e6).round().cast(pl.Int64).cast(pl.Datetime("us"))
_WRITTEN = {
    "flagged": pl.col("flagged").cast(pl.UInt8),
    "allowed": pl.col("allowed").cast(pl.UInt8),
    "ts": _TIME.dt.strftime("%Y-%m-%dT%H:%M:%S%.6fZ"),
    "proto": _as_text("proto"),
    "id": _as_text("id"),
}


class ScoreFile:
    def __init__(self, path: Path, details: bool) -> None:
        self._columns = (*COLUMNS, *DETAILS) if details else COLUMNS
        self._file, self._rows = LineFile(path), 0
        self._file.write(f"{','.join(self._columns)}\n")

    def write(self, scored: pl.DataFrame, threshold: float) -> None:
        if scored.is_empty():
            return
        self._skip_to(scored["row"][0])
        scored = scored.with_columns(threshold=pl.lit(threshold))
        columns = scored.select(
            (_WRITTEN.get(name, pl.col(name)) if name in scored else pl.lit(None)).alias(name)
            for name in self._columns
        )
        self._file.write(columns.write_csv(include_header=False))
        self._rows += len(scored)

    def close(self, warming: int) -> None:
        self._skip_to(warming)
        self._file.close()

    def _skip_to(self, row: int) -> None:
        """The rows that warm-up took have no score."""
        blank = "," * (len(self._columns) - 3)
        self._file.write("".join(f"{r},,0{blank}\n" for r in range(self._rows, row)))
        self._rows = max(row, self._rows)
