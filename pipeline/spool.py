"""Batches that are gone through several times, though they came from a pipe or exceed memory."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from typing import Self

import polars as pl

from pipeline.outputs import writing

IN_MEMORY = 32 << 20  # bytes


class Spool:
    """What exceeds `in_memory` bytes goes to a nameless temporary file, which closing removes."""

    def __init__(self, in_memory: int | None = None) -> None:
        self._in_memory = IN_MEMORY if in_memory is None else in_memory
        self._file = tempfile.SpooledTemporaryFile(1)  # noqa: SIM115  # made by the first write
        self._batches: list[pl.DataFrame | range] = []  # A range is a batch's bytes in the file.
        self._records, self._size = 0, 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()
        self._batches = []

    def __len__(self) -> int:
        return self._records

    def __iter__(self) -> Iterator[pl.DataFrame]:
        return self.batches()

    def append(self, batch: pl.DataFrame) -> None:
        batch = batch.rechunk()
        self._records += len(batch)
        self._size += batch.estimated_size()
        if self._size <= self._in_memory:
            self._batches.append(batch)
            return
        with writing("a temporary file (TMPDIR names their folder)"):
            start = self._file.seek(0, os.SEEK_END)
            size = self._file.write(batch.write_ipc(None, compression="lz4").getbuffer())
            self._file.flush()
        self._batches.append(range(start, start + size))

    def batches(self, columns: list[str] | None = None) -> Iterator[pl.DataFrame]:
        for batch in self._batches:
            if isinstance(batch, range):
                self._file.seek(batch.start)
                yield pl.read_ipc(self._file.read(len(batch)), columns=columns)
            else:
                yield batch if columns is None else batch[columns]

    def with_places(self, columns: list[str] | None = None) -> Iterator[tuple[pl.DataFrame, slice]]:
        """Each batch, and where its records lie among all."""
        start = 0
        for batch in self.batches(columns):
            yield batch, slice(start, start := start + len(batch))


def evenly_cut(batches: Iterable[pl.DataFrame], size: int) -> Iterator[pl.DataFrame]:
    """The same records in batches of this size, so that how they arrived changes nothing."""
    waiting: list[pl.DataFrame] = []
    count = 0
    for batch in batches:
        waiting.append(batch)
        count += len(batch)
        if count >= size:
            joined, count = pl.concat(waiting), count % size
            yield from joined.head(len(joined) - count).iter_slices(size)
            waiting = [joined.tail(count)]
    if count:
        yield pl.concat(waiting)
