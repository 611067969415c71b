"""The grouper's state, as Kafka's grouper stores it: a dump, and then its changes."""

import random
from functools import cache
from itertools import pairwise

import numpy as np
import polars as pl
import pytest

from pipeline.alerts import storage
from pipeline.alerts.correlation.bounded_map import BoundedMap, TabledMap
from pipeline.alerts.settings import AlertSettings
from pipeline.detector.alerting import Alerter
from pipeline.records.simulator import HOUR, NEW_APP, Attack
from tests.alerts import scenes
from tests.alerts.scenes import MONDAY


@cache
def scored():
    """Findings that use every memory: attacks, a campaign, and a crowd."""
    crowd = (Attack(NEW_APP, MONDAY + 10 * HOUR, host) for host in range(10, 16))
    others = (Attack(kind, MONDAY + 9 * HOUR, 7) for kind in ("campaign", "spraying"))
    return scenes.scored((*scenes.ATTACKS, *others, *crowd))


def state_of(alerter):
    return list(storage.unpack(alerter.dump()))


@pytest.mark.parametrize("seed", range(2))
def test_a_grouper_that_is_restored_at_every_cut_says_and_keeps_the_same(seed):
    model, findings, chance = scored().model, scored().findings, random.Random(seed)
    reports = findings["due"].arg_true().to_list()
    cuts = [0, *sorted(chance.sample(reports, 12)), len(findings)]
    steady, journal, said = Alerter(AlertSettings()), [], []
    for now, (begin, end) in enumerate(pairwise(cuts)):
        heir = Alerter(AlertSettings())
        for entry in journal:
            heir.apply(entry)
        ours, theirs = (
            each.push(model, findings[begin:end], 100.0 * now) for each in (heir, steady)
        )
        assert ours == theirs
        said += ours
        changes = heir.changes()
        journal = [heir.dump()] if chance.random() < 0.25 else [*journal, changes]
    assert state_of(heir) == state_of(steady)
    assert heir.flush(1e4) == steady.flush(1e4)
    assert {"intrusion", "lateral", "scan"} <= {alert["rule"]["name"] for alert in said}


def test_a_round_stores_only_what_it_changed():
    model, findings, alerter = scored().model, scored().findings, Alerter(AlertSettings())
    last_beat = ((findings["kind"] == "beacon") & (findings["score"] > 1)).arg_true()[-1]
    alerter.push(model, findings[:last_beat], 0.0)
    alerter.changes()
    assert alerter.changes() == b""
    alerter.push(model, findings[last_beat].with_columns(due=True), 1.0)
    assert 0 < len(alerter.changes()) < min(12_000, len(alerter.dump()) / 4)


def test_endless_new_findings_leave_the_state_bounded(monkeypatch):
    for name in ("causes.MAX_CAUSES", "crowds.MAX_WAITING", "intrusions.MAX_HOSTS"):
        monkeypatch.setattr(f"pipeline.alerts.correlation.{name}", 40)
    for name in ("chains.MAX_HOPS_KEPT", "sweeps.MAX_SUBJECTS", "storms.REMEMBERED_HOURS"):
        monkeypatch.setattr(f"pipeline.alerts.correlation.{name}", 10)
    model, alerter = scored().model, Alerter(AlertSettings(max_open_alerts=5))
    some = scored().findings.filter("due").group_by("kind", maintain_order=True).tail(2)
    entries = []
    for day in range(40):
        others = some.with_columns(
            pl.col("finding", "subject", "sibling") ^ (day + 1),
            pl.col("host", "peer") + f"/{day}",
            pl.col("ts", "clock", "since") + day * 24 * HOUR,
        )
        alerter.push(model, others, 100.0 * day)
        stored = state_of(alerter) if day in (19, 39) else ()
        entries += [sum(len(s.runs) + sum(map(len, s.memories.values())) for s in stored)] * bool(
            stored
        )
    assert entries[1] <= 1.1 * entries[0]


@pytest.mark.parametrize("seed", range(5))
def test_a_full_memory_is_restored_from_its_changes(seed):
    chance = random.Random(seed)
    kept, restored = (BoundedMap(list[int], 12, len) for _ in range(2))
    for _ in range(60):
        for _ in range(chance.randrange(8)):
            key = chance.randrange(10)
            if chance.random() < 0.2:
                kept.discard(key)
            else:
                kept[key] = [key] * chance.randrange(1, 5)
        restored.apply(kept.changes())
        assert list(restored.items()) == list(kept.items())


def test_the_table_of_a_map_holds_its_values_and_no_others():
    kept, rng = TabledMap(int, 5, lambda value: (value, -value), 2), np.random.default_rng(0)
    for value, key in enumerate(rng.integers(9, size=200).tolist()):
        if value % 3:
            kept[key] = value
        else:
            kept.discard(key)
        columns = [column for column in kept.table(without=0).T.tolist() if column[0] > -np.inf]
        assert sorted(columns) == sorted([v, -v] for k, v in kept.items() if k)
