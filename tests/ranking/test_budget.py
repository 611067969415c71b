"""The budget, on findings whose scores are given by hand."""

from collections import Counter
from dataclasses import replace
from functools import cache

import numpy as np
import polars as pl
import pytest

from pipeline.alerts.settings import AlertSettings
from pipeline.detector.alerting import Alerter
from pipeline.ranking.weights import FLAGRANT
from pipeline.records.simulator import DAY, HOUR
from tests.alerts.crowds import addresses
from tests.ranking.scenes import HOST, NOON, STRANGER, scene, upload

MILD = 1.05


@cache
def template():
    scored = scene(upload()).scored()
    return scored.model, scored.findings.filter(kind="upload")


def uploads(hosts, peers, times, scores):
    """Findings, of which each argument has a value for each, or one for all."""
    given = pl.DataFrame(
        {"host": hosts, "peer": peers, "ts": np.atleast_1d(times), "score": scores}
    )
    rows, pair = template()[1][np.zeros(len(given), int)], given["host", "peer"].hash_rows()
    return rows.with_columns(
        *given,
        **dict.fromkeys(("clock", "since"), given["ts"]),
        **dict.fromkeys(("finding", "sibling"), pair),
        subject=given["peer"].hash(),
        src_ip=given["host"],
        dst_ip=given["peer"],
        entity=given["host"] + " out",
    )


def noise(a_day, days, hosts=None, peers=None, seed=0):
    """By default each finding has a host and a peer of its own. None is flagrant."""
    rng, count = np.random.default_rng(seed), a_day * days
    times = NOON + np.sort(rng.uniform(0, days * DAY, count))
    ends = hosts or addresses(10, count), peers or addresses(45, count)
    return uploads(*ends, times, rng.uniform(1, FLAGRANT - 0.05, count))


def opened(*findings, budget=10):
    model = template()[0]
    model = replace(model, settings=model.settings.model_copy(update={"budget": budget}))
    return Alerter(AlertSettings()).push(model, pl.concat(findings).sort("clock"), 0.0)


def is_told(alerts):
    return any(STRANGER in alert["related"]["ip"] for alert in alerts)


@pytest.mark.parametrize("budget", [2, 10])
@pytest.mark.parametrize("a_day", [20, 100])
def test_a_noisy_network_keeps_its_budget_once_a_day_has_been_ranked(budget, a_day):
    days = Counter(
        alert["event"]["start"][:10] for alert in opened(noise(a_day, 12), budget=budget)
    )
    later = sum(count for day, count in days.items() if day > "2026-01-13")  # it begins on the 12th
    assert budget / 4 <= later / 10.5 <= budget


@pytest.mark.parametrize("budget", [2, 10])
def test_a_first_day_of_ever_stronger_mild_findings_keeps_the_budget(budget):
    rising = noise(40, 1).with_columns(score=np.linspace(1, 1.2, 40))
    assert len(opened(rising, budget=budget)) == budget
    attack = uploads(HOST, STRANGER, NOON + DAY - 1, 1.3)
    assert is_told(opened(rising, attack, budget=budget))


def test_a_quiet_network_gets_no_alert_below_a_score_of_1():
    assert opened(uploads(HOST, STRANGER, NOON, 0.99)) == []
    assert is_told(opened(uploads(HOST, STRANGER, NOON, 1.0)))


@pytest.mark.parametrize(
    ("ends", "hides"),
    [({}, True), ({"hosts": "10.0.9.9"}, False), ({"peers": "45.0.0.1"}, False)],
    ids=["a noisy network", "a noisy host", "an outbreak"],
)
def test_only_many_causes_raise_the_bar_over_a_mild_attack(ends, hides):
    attack = uploads(HOST, STRANGER, NOON + 3 * DAY + HOUR, MILD)
    assert is_told(opened(noise(60, 3, **ends), attack)) != hides


def test_flagrant_attacks_hide_no_mild_one():
    flagrant = noise(60, 1).with_columns(score=FLAGRANT + 0.5)
    assert is_told(opened(flagrant, uploads(HOST, STRANGER, NOON + DAY, MILD)))


@pytest.mark.parametrize("budget", [0, 1, 10])
def test_a_flagrant_attack_gets_through_any_budget(budget):
    attack = uploads(HOST, STRANGER, NOON + 2 * DAY, FLAGRANT)
    assert is_told(opened(noise(100, 2), attack, budget=budget))


def test_the_bar_comes_down_again_after_a_noisy_time():
    assert is_told(opened(noise(100, 1), uploads(HOST, STRANGER, NOON + 9 * DAY, MILD)))


def test_an_attack_that_was_held_back_opens_when_it_has_grown_and_names_the_bar():
    growing = uploads(HOST, STRANGER, NOON + DAY + HOUR * np.arange(2), [MILD, FLAGRANT - 0.01])
    (alert,) = (each for each in opened(noise(100, 1), growing) if is_told([each]))
    assert MILD < alert["rarepath"]["threshold"] <= alert["rarepath"]["score"]


def test_an_open_alert_goes_on_however_high_the_bar_has_risen():
    daily = uploads(HOST, STRANGER, NOON - HOUR + DAY * np.arange(3), MILD)
    (alert,) = (each for each in opened(noise(100, 2), daily) if is_told([each]))
    assert alert["rarepath"]["count"] == 3
