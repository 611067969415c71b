"""Supervised discretisation: Fayyad and Irani's entropy splits, stopped by description length."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.special import entr

from pipeline.arrays import Floats, Integers


@dataclass(frozen=True)
class Bins:
    """How each attribute becomes a small integer."""

    cuts: dict[str, list[float]]  # a value equal to a cut goes below it
    categories: dict[str, list[str]]  # commonest first; one more bin takes all others
    names: list[str]

    @classmethod
    def fit(cls, attributes: pl.DataFrame, classes: Integers) -> "Bins":
        cuts, categories = {}, {}
        for column in attributes:
            if column.dtype.is_numeric():
                cuts[column.name] = cut_points(column.to_numpy(), classes)
            else:
                values, counts = np.unique(column.to_numpy(), return_counts=True)
                categories[column.name] = values[np.argsort(-counts, kind="stable")].tolist()
        return cls(cuts, categories, attributes.columns)

    @property
    def sizes(self) -> Integers:
        """The number of bins of each attribute."""
        return np.array([len((self.cuts | self.categories)[name]) + 1 for name in self.names])

    def apply(self, attributes: pl.DataFrame) -> Integers:
        """(records, attributes) bin numbers."""
        return np.column_stack([self._bin(attributes[name]) for name in self.names])

    def _bin(self, column: pl.Series) -> Integers:
        if column.name in self.cuts:
            return np.searchsorted(self.cuts[column.name], column.to_numpy())
        known = self.categories[column.name]
        places = column.replace_strict(known, list(range(len(known))), default=len(known))
        return places.cast(pl.Int64).to_numpy()


def cut_points(values: Floats, classes: Integers) -> list[float]:
    """Split where the class entropy falls most, and again on each side, while it pays."""
    distinct, places = np.unique(values, return_inverse=True)
    counts = np.zeros((len(distinct), classes.max() + 1), np.int64)
    np.add.at(counts, (places, classes), 1)
    cuts, spans = [], [(0, len(distinct))]
    while spans:
        start, stop = spans.pop()
        if below := _best_split(counts[start:stop]):
            split = start + below
            cuts.append(float(distinct[split - 1] + distinct[split]) / 2)
            spans += [(start, split), (split, stop)]
    return sorted(cuts)


def entropy(counts: NDArray[np.integer[Any]]) -> Floats:
    """The entropy in bits, along the last axis."""
    bits: Floats = entr(counts / counts.sum(axis=-1, keepdims=True)).sum(axis=-1) / np.log(2)
    return bits


def _best_split(counts: Integers) -> int:
    """How many rows of (distinct values, classes) go below the cut; 0 if no cut pays."""
    if len(counts) < 2:
        return 0
    whole, records = counts.sum(axis=0), counts.sum()
    below = counts.cumsum(axis=0)[:-1]
    above = whole - below
    remaining = (below.sum(axis=1) * entropy(below) + above.sum(axis=1) * entropy(above)) / records
    best = int(remaining.argmin())

    parts = np.array([whole, below[best], above[best]])
    kinds, bits = np.count_nonzero(parts, axis=1), entropy(parts)
    description = np.log2(records - 1) + np.log2(3 ** kinds[0] - 2) - kinds * bits @ [1, -1, -1]
    return best + 1 if bits[0] - remaining[best] > description / records else 0
