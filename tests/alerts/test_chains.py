"""Lateral movement as a path over hosts."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from pipeline.alerts.chain import MAX_HOPS
from pipeline.alerts.correlation.chains import _components
from pipeline.alerts.correlation.paths import Links, least_probable, surprise_through, usual_path
from pipeline.alerts.settings import AlertSettings
from pipeline.detector.alerting import Alerter
from pipeline.detector.embedded import Detector
from pipeline.records.simulator import HOUR, Attack, truth
from tests.alerts import scenes
from tests.alerts.scenes import MONDAY, OFFICE, alerts_on, latest, standing
from tests.flows import flows

CAMPAIGN = Attack("campaign", MONDAY + 9 * HOUR, host=7)
NOON = OFFICE.start + MONDAY + 12 * HOUR


def hops(hosts, pause=900.0, port=8080):
    """A web port is no remote administration, so no hop to it is flagged alone."""
    ips = [OFFICE.address(host) for host in hosts]
    times = NOON + pause * np.arange(len(ips) - 1)
    return flows(len(times), ts=times, src_ip=ips[:-1], dst_ip=ips[1:], dst_port=port).sort("ts")


def test_a_campaign_is_linked_alerts_of_which_one_holds_the_whole_chain():
    alerts = alerts_on(scenes.traffic((CAMPAIGN,)))
    (path,) = (stage.hosts for stage in truth(OFFICE, CAMPAIGN) if stage.name == "lateral")
    (lateral,) = (alert for alert in alerts if alert["rule"]["name"] == "lateral")
    chain = lateral["rarepath"]["chain"]
    assert [(hop["source"], hop["destination"]) for hop in chain["hops"]] == list(pairwise(path))
    assert [hop["time"] for hop in chain["hops"]] == sorted(hop["time"] for hop in chain["hops"])
    assert set(lateral["related"]["ip"]) == set(path)
    assert chain["usual"] == [path[0], path[-1]]  # every workstation uses the file server
    linked = [a for a in alerts if a["rarepath"]["alert_id"] in lateral["rarepath"]["linked"]]
    stages = {("beacon", path[0]), ("upload", path[-1])}
    assert stages <= {(alert["rule"]["name"], alert["host"]["ip"][0]) for alert in linked}


def test_hops_that_are_mild_alone_are_flagged_as_a_path_unless_that_is_ignored():
    records, start = hops([1, 2, 3, 4]), scenes.checkpoint()
    (scored,) = Detector(start).process(records)
    assert not scored.records["flagged"].any()
    (alert,) = alerts_on(records)
    assert (alert["rule"]["name"], alert["rarepath"]["count"]) == ("lateral", 3)
    assert f"has no usual path to {OFFICE.address(4)}" in alert["message"]
    assert alert["rarepath"]["score"] > alert["rarepath"]["threshold"]
    settings = start.model.settings.model_copy(update={"ignore": ("path_search",)})
    assert (
        alerts_on(records, start=replace(start, model=replace(start.model, settings=settings)))
        == []
    )


@pytest.mark.parametrize(
    "records",
    [hops([1, 2, 3, 4], pause=-900), hops([1, 2, 3], pause=30 * HOUR), hops([1, 2, 1])],
    ids=["backwards in time", "a day apart", "there and back"],
)
def test_hops_that_do_not_follow_each_other_are_no_path(records):
    assert alerts_on(records) == []


@pytest.mark.parametrize("target", [2, 19], ids=["flagged as a hop", "flagged as a scan"])
def test_a_chain_from_a_scan_is_an_alert_of_its_own_and_linked_to_it(target):
    targets = [OFFICE.address(host) for host in range(2, 20)]
    times = NOON - 1800 + 60.0 * np.arange(len(targets))
    scan = flows(len(targets), ts=times, src_ip=OFFICE.address(1), dst_ip=targets, dst_port=445)
    found = {
        a["rule"]["name"]: a for a in alerts_on(pl.concat([scan, hops([target, 0], port=3389)]))
    }
    assert found["lateral"]["host"]["ip"] == [OFFICE.address(host) for host in (1, target, 0)]
    assert found["scan"]["rarepath"]["alert_id"] in found["lateral"]["rarepath"]["linked"]


def test_a_chain_past_the_bound_is_still_one_alert():
    (alert,) = alerts_on(hops(range(20), port=445))
    assert len(alert["rarepath"]["chain"]["hops"]) == MAX_HOPS
    assert len(alert["related"]["ip"]) == 20


@pytest.mark.parametrize("seed", range(4))
def test_any_order_of_arrival_and_restarts_give_the_alerts_of_the_file(seed):
    records = pl.concat([hops([1, 2, 3], port=445), hops([9, 8, 3, 4, 5], pause=1000)]).sort("ts")
    (scored,) = Detector(scenes.checkpoint(), frozen=True).process(records)
    journal, alerts = [], []
    for row in scored.findings.sample(fraction=1, shuffle=True, seed=seed).iter_slices(1):
        alerter = Alerter(AlertSettings())
        for entry in journal:
            alerter.apply(entry)
        alerts += alerter.push(scored.model, row, 0.0)
        journal.append(alerter.changes())
    alerts = latest(alerts + alerter.flush(0.0))
    (expected,) = standing(scenes.revisions([scored])).values()
    assert list(standing(alerts).values()) == [expected]
    assert expected["count"] == 6
    into = {a["rarepath"]["alert_id"]: a["rarepath"].get("merged_into") for a in alerts}
    for id in into:
        while into[id]:
            id = into[id]
        assert id == expected["alert_id"]


@pytest.mark.parametrize("seed", range(10))
def test_the_search_agrees_with_enumeration(seed):
    rng, count = np.random.default_rng(seed), 8
    before, after = np.nonzero(np.triu(rng.random((count, count)) < 0.35, 1))
    starts, links = rng.uniform(4, 9, count), Links(before, after, rng.uniform(0.1, 5, len(after)))
    added = dict(zip(zip(before, after, strict=True), links.surprise, strict=True))
    paths, grown = {}, {(hop,): start for hop, start in enumerate(starts)}
    while grown := {
        (*path, b): total + more
        for path, total in grown.items()
        for (a, b), more in added.items()
        if a == path[-1]
    }:
        paths |= grown
    best = max(paths, key=paths.get)
    assert least_probable(starts, links) == (list(best), pytest.approx(paths[best]))
    through = [max(s for path, s in paths.items() if link in pairwise(path)) for link in added]
    assert surprise_through(starts, links) == pytest.approx(through)


def test_the_usual_path_is_the_most_probable_over_established_relations():
    relations = pl.DataFrame(
        [
            ("a", "jump", 90, True), ("a", "b", 9, True), ("a", "c", 1, True),
            ("jump", "c", 50, True), ("jump", "b", 50, True), ("c", "d", 500, False),
        ],
        ["client", "server", "connections", "trained"],
        orient="row",
    )  # fmt: skip
    inside = pl.lit("internal")
    relations = relations.with_columns(direction=inside, answered=True, flagged=None, first=0.0)
    assert usual_path(relations, ("a", "c"), 60.0) == ["a", "jump", "c"]  # 0.45 against 0.01
    assert usual_path(relations, ("c", "a"), 60.0) == []
    assert usual_path(relations, ("a", "d"), 60.0) == []
    assert usual_path(relations, ("a", "d"), 1e6) == ["a", "jump", "c", "d"]


@pytest.mark.parametrize("links", [0, 20, 60, 200])
def test_hops_fall_into_the_sets_that_scipy_finds(links):
    before, after = np.random.default_rng(links).integers(100, size=(2, links))
    graph = coo_array((np.ones(links), (before, after)), shape=(100, 100))
    _, labels = connected_components(graph, directed=False)
    expected = [np.flatnonzero(labels == label).tolist() for label in np.unique(labels[before])]
    found = _components(100, Links(before, after, np.ones(links)))
    assert [places for places, _ in found] == expected
