"""Records as vectors: scaled logarithms of amounts, then one block of indicators per category."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pipeline.compiled import compiled
from pipeline.records.kinds import kind_of

Vectors = NDArray[np.float32]  # (records, width)

INDICATORS = 24  # for the most frequent values of a category; the rest share one more, "other"
CATEGORY_WEIGHT = 2.0
MAX_VALUES = 4096  # remembered per category
COMMONPLACE = 30  # where one record in this many brings a new value, a new value says nothing


@dataclass(frozen=True)
class Category:
    values: list[str]  # seen in training, the most frequent first
    surprise: float  # from 0 to 1: how telling a value is that is not among them

    @classmethod
    def fit(cls, column: pl.Series) -> Self:
        seen = column.alias("value").value_counts().sort("count", "value", descending=[True, False])
        # Good and Turing: new values turn up about as often as those that were seen once.
        counts = seen["count"].to_numpy()
        rare = np.sum(counts[:MAX_VALUES] == 1) + np.sum(counts[MAX_VALUES:])
        surprise = math.log10(len(column) / (int(rare) + 1) / COMMONPLACE)
        return cls(seen["value"].head(MAX_VALUES).to_list(), min(max(surprise, 0.0), 1.0))

    @property
    def named(self) -> list[str]:
        """The values that have an indicator of their own."""
        return self.values[:INDICATORS]

    @cached_property
    def dtype(self) -> pl.Enum:
        return pl.Enum(self.values)


class Encoded(NamedTuple):
    vectors: Vectors
    unfamiliar: NDArray[np.float64]  # the summed surprise of values never seen in training


@dataclass(frozen=True)
class Encoding:
    """Fitted once, since every context lives in its space.

    Amounts are not centred: distances do not depend on it, and zeros cost nothing to multiply.
    """

    sensor: str
    deviations: NDArray[np.float32]  # of ln(1 + amount)
    categories: dict[str, Category]

    @classmethod
    def fit(cls, records: pl.DataFrame) -> Self:
        sensor = records["sensor"][0]
        kind = kind_of(sensor)
        deviations = _logarithms(records, kind.amounts).std(axis=0, dtype=np.float64)
        return cls(
            sensor,
            np.maximum(deviations, kind.least_deviation).astype(np.float32),
            {column.name: Category.fit(column) for column in records.select(**kind.categories)},
        )

    @property
    def width(self) -> int:
        return len(self.deviations) + sum(len(c.named) + 1 for c in self.categories.values())

    @cached_property
    def blocks(self) -> dict[str, slice]:
        """Where each category's indicators lie in a vector. The last of a block is "other"."""
        blocks, start = {}, len(self.deviations)
        for name, category in self.categories.items():
            blocks[name] = slice(start, start + len(category.named) + 1)
            start = blocks[name].stop
        return blocks

    @cached_property
    def _ranks(self) -> dict[str, pl.Expr]:
        """For each category, the place of a record's value among those of training."""
        values = kind_of(self.sensor).categories
        known = {n: values[n].cast(c.dtype, strict=False) for n, c in self.categories.items()}
        return {n: v.to_physical().cast(pl.Int64).fill_null(MAX_VALUES) for n, v in known.items()}

    def encode(self, records: pl.DataFrame) -> Encoded:
        kind, ranks = kind_of(self.sensor), records.select_seq(**self._ranks)
        places, unfamiliar = [], np.zeros(len(records))
        for name, block in self.blocks.items():
            rank = ranks[name].to_numpy()
            places.append(np.minimum(block.start + rank, block.stop - 1))
            unfamiliar += (rank == MAX_VALUES) * self.categories[name].surprise
        logarithms = _logarithms(records, kind.amounts).T
        return Encoded(_fill(logarithms, self.deviations, np.stack(places), self.width), unfamiliar)


def _logarithms(records: pl.DataFrame, amounts: tuple[str, ...]) -> Vectors:
    """ln(1 + amount). An unknown amount, as on a single-packet probe, counts as none."""
    values = np.empty((len(amounts), len(records)), np.float32)
    for row, name in zip(values, amounts, strict=True):
        row[:] = records[name].to_numpy()
    logarithms: Vectors = np.log1p(np.fmax(values, 0, out=values), out=values).T
    return logarithms


@compiled
def _fill(
    logarithms: Vectors, deviations: NDArray[np.float32], places: NDArray[np.int64], width: int
) -> Vectors:
    """From (amounts, records) and (categories, records) to (records, width)."""
    vectors = np.zeros((places.shape[1], width), np.float32)
    for record in range(len(vectors)):
        for amount in range(len(deviations)):
            vectors[record, amount] = logarithms[amount, record] / deviations[amount]
        for category in range(len(places)):
            vectors[record, places[category, record]] = CATEGORY_WEIGHT
    return vectors
