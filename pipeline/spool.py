"""Batches that are gone through several times, though they came from a pipe or exceed memory."""

import tempfile
from collections.abc import Iterable, Iterator
from typing import Self

import polars as pl

from pipeline.outputs import writing

BATCH = 50_000  # records
IN_MEMORY = 64 << 20  # compressed bytes; a warm-up's records fit, so a worker needs no disk


class Spool:
    """Beyond IN_MEMORY it is a temporary file with no name, which goes when it is closed."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(IN_MEMORY)  # noqa: SIM115
        self._ends = [0]  # of each batch, in bytes
        self._records = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def __len__(self) -> int:
        return self._records

    def __iter__(self) -> Iterator[pl.DataFrame]:
        return self.batches()

    def append(self, batch: pl.DataFrame) -> None:
        packed = batch.rechunk().write_ipc(None, compression="lz4").getbuffer()
        self._file.seek(self._ends[-1])
        with writing("a temporary file (TMPDIR names their folder)"):
            self._file.write(packed)
            self._file.flush()
        self._ends.append(self._file.tell())
        self._records += len(batch)

    def batches(self, columns: list[str] | None = None) -> Iterator[pl.DataFrame]:
        for start, end in zip(self._ends, self._ends[1:], strict=False):
            self._file.seek(start)
            yield pl.read_ipc(self._file.read(end - start), columns=columns)


def evenly_cut(batches: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """The same records in batches of BATCH, so that how they arrived changes nothing."""
    waiting: list[pl.DataFrame] = []
    count = 0
    for batch in batches:
        waiting.append(batch)
        count += len(batch)
        if count >= BATCH:
            joined, count = pl.concat(waiting), count % BATCH
            yield from joined.head(len(joined) - count).iter_slices(BATCH)
            waiting = [joined.tail(count)]
    if count:
        yield pl.concat(waiting)
