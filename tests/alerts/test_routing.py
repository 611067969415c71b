"""The router's shortcuts against its rule, and the summaries that must add up in any order."""

import numpy as np
import orjson
import polars as pl
import pytest
from pipeline.alerts.correlation.cues import PROBED, SCAN, SETTLED, STRANGER, Cue
from pipeline.alerts.correlation.gatherings import Quorum
from pipeline.alerts.kinds import KIND_NAMES

from pipeline.alerts.correlation.crowds import Router
from pipeline.alerts.correlation.memory import Memory
from pipeline.alerts.members import Member, Members
from pipeline.alerts.series import BUCKETS, Series
from pipeline.keys import text_keys

QUORUMS = {
    SETTLED: Quorum(4, 9e4, "change"),
    PROBED: Quorum(6, 9e3, "scan"),
    STRANGER: Quorum(8, 600, "burst"),
}
NOVEL, BEACON = KIND_NAMES.index("novel"), KIND_NAMES.index("beacon")


def random_cues(rng, count=500):
    """Few hosts, peers and hours, so that flows repeat and crowds form, grow and end."""
    hosts, peers, hours = rng.integers(2, 14), rng.integers(2, 12), rng.choice([2, 12, 300])
    rows = []
    for time in np.sort(rng.uniform(0, hours * 3600, count)):
        host, peer, hour = int(rng.integers(hosts)), int(rng.integers(peers)), int(time // 3600)
        peer = host % peers if rng.random() < 0.7 else peer
        flagged, kind = rng.random() < 0.8, int(rng.choice([NOVEL, NOVEL, BEACON, SCAN]))
        episode = 1 + host + 100 * (peer + 1) * (kind == BEACON) + 10_000 * (kind == SCAN)
        watch = 1 + peer % 3 if not flagged or rng.random() < 0.1 else 0
        crowd = 0 if flagged and kind == SCAN else 1000 + peer
        facts = (flagged and kind != NOVEL, peer % 2 == 0, int(rng.random() < 0.1))
        keys = (host + 1, 500 + peer, crowd, 1 + peer % 2, hour, hour + 1, watch)
        rows.append(
            Cue(flagged, episode * flagged, kind, *facts, *keys, time, str(host), str(peer))
        )
    cues = pl.DataFrame(rows, orient="row", schema=Cue._fields)
    keys = dict.fromkeys(("episode", "host_key", "subject", "crowd", "port"), pl.UInt64)
    return cues.cast({"kind": pl.UInt8, **keys})


def routed(cues, rows, storm_rate):
    """Each flow's final alert and kind. Between batches the router is stored, and made anew."""
    router, journal, ids, kinds = Router(1000, storm_rate), [], [], []
    for number, batch in enumerate(cues.iter_slices(rows)):
        if number % 50 == 1:
            router = Router(1000, storm_rate)
            for entry in map(orjson.loads, journal):
                for name, memory in router.memories.items():
                    memory.apply(entry[name])
        found = router.route(batch, QUORUMS)
        ids, kinds = ids + found.ids.tolist(), kinds + found.kinds.tolist()
        changes = {name: memory.changes() for name, memory in router.memories.items()}
        journal.append(orjson.dumps(changes, default=tuple))
    return [(router.current(id), kind) for id, kind in zip(ids, kinds, strict=True)]


@pytest.mark.parametrize("seed", range(0, 12, 2))
def test_a_batch_is_routed_as_its_flows_are_one_by_one(seed):
    rng = np.random.default_rng(seed)
    cues, storm_rate = random_cues(rng), rng.choice([2, 100])
    one_by_one = routed(cues, 1, storm_rate)
    assert all(id for (id, _), flagged in zip(one_by_one, cues["flagged"], strict=True) if flagged)
    for rows in (37, len(cues)):
        assert routed(cues, rows, storm_rate) == one_by_one


def test_a_memory_and_its_copy_forget_the_same():
    rng, (memory, copy) = np.random.default_rng(0), (Memory(list[int], 30, len) for _ in range(2))
    for _ in range(50):
        for key in rng.integers(40, size=rng.integers(20)).tolist():
            memory[key] = [key] * (1 + key % 3)
        copy.apply(memory.changes())
        assert sum(map(len, memory.values())) <= 30
        assert copy.dump()[-len(memory.dump()) :] == memory.dump() or not memory.dump()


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
