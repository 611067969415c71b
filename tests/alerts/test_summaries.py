"""The summaries of an alert, which must add up in any order."""

import numpy as np
import polars as pl
import pytest

from pipeline.alerts.members import Member, Members
from pipeline.alerts.series import BUCKETS, Series
from pipeline.keys import text_keys


@pytest.mark.parametrize("seconds", [0.5, 63, 64, 5000, 4e7])
def test_series_add_up_to_the_histogram_of_all(seconds):
    rng = np.random.default_rng(1)
    times, sent = 1.7e9 + rng.uniform(0, seconds, 300), rng.integers(1000, size=300)
    first, *parts = (
        Series.of(times[some], np.ones(len(some)), sent[some])
        for some in np.array_split(np.argsort(times + rng.normal(0, seconds / 9, 300)), 7)
    )
    whole = sum(parts, first)
    edges = (whole.first + np.arange(len(whole.sent) + 1)) * whole.step
    assert whole == Series.of(times, np.ones(300), sent)
    assert whole.connections == np.histogram(times, edges)[0].tolist()
    assert whole.sent == np.histogram(times, edges, weights=sent)[0].tolist()
    assert len(whole.sent) <= BUCKETS


@pytest.mark.parametrize(("hosts", "error"), [(3, 0), (1024, 0), (20_000, 0.1)])
def test_hosts_are_counted_once_however_often_they_come(hosts, error):
    names = pl.int_range(hosts, eager=True).cast(pl.String)
    keys, members = text_keys(names), Members()
    for some in np.array_split(np.random.default_rng(2).permutation(3 * hosts) % hosts, 5):
        earliest = [Member(float(n), str(n), "") for n in some]
        members.merge(Members(earliest, np.unique(keys[some]).tolist(), records=len(some)))
    assert members.count == pytest.approx(hosts, rel=error)
    assert [member.host for member in members.earliest[:3]] == ["0", "1", "2"]
