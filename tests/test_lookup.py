"""Sums by key, against dictionaries."""

from collections import defaultdict

import numpy as np
import polars as pl
import pytest

from pipeline.keys import mix
from pipeline.lookup import Lookup, distinct_texts


def third_highest_under_8(values):
    return sorted([0, 0, 0, *(value for value in values if value < 8)])[-3]


@pytest.mark.parametrize("rows", [0, 1, 500])
def test_every_sum_by_key(rows):
    rng = np.random.default_rng(rows)
    keys = mix(rng.geometric(0.03, rows).astype(np.uint64))
    values = rng.integers(0, 9, rows).astype(np.uint32)
    groups = defaultdict(list)
    for key, value in zip(keys.tolist(), values.tolist(), strict=True):
        groups[key].append(value)
    lookup = Lookup(keys)
    sums = {
        sum: lookup.total(values),
        min: lookup.lowest(values.astype(float)),
        max: lookup.highest(values, np.arange(rows)),
        third_highest_under_8: lookup.highest(values, np.flatnonzero(values < 8), 3),
        lambda own: own.count(4): lookup.count(values == 4),
        lambda own: 4 in own: lookup.any(values == 4),
        lambda own: int(5 in own): lookup.count(lookup.one_of_each(values == 5)),
    }
    places = lookup.find(np.uint64([*groups, 12_345]))
    for oracle, found in sums.items():
        assert lookup.holding(sum=found)["sum"][places].tolist() == [
            *map(oracle, groups.values()),
            0,
        ]


def test_distinct_texts_come_in_the_order_of_their_first_rows():
    texts = [f"host {number}" for number in np.random.default_rng(0).geometric(0.01, 1000)]
    distinct, places = distinct_texts(pl.Series(texts))
    assert distinct == [*dict.fromkeys(texts)] and [distinct[place] for place in places] == texts
