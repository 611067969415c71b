"""A namespace that the workers of an earlier release left in mid-stream."""

import subprocess
from itertools import pairwise

import polars as pl
import pytest

from pipeline.bus.operations.status import warnings
from pipeline.bus.topics import ROLES
from pipeline.records.simulator import DAY, HOUR, Attack, Office, conn_log, simulate
from tests.bus.rig import ROOT, Process, eventually, zeek_messages
from tests.marks import long

RELEASES = {"0.1.0": "55e97db", "0.2.0": "d9e74f8"}
COMMAND = "import sys; sys.path.insert(0, 'release'); from pipeline.cli.main import main; main()"


@pytest.fixture(params=RELEASES)
def released(request, tmp_path):
    """The cluster's folder, with the release's code in `release`."""
    archive = subprocess.run(
        ["git", "archive", RELEASES[request.param], "pipeline"], cwd=ROOT, capture_output=True
    )
    if archive.returncode:
        pytest.skip("the release is not in this clone's history")
    (tmp_path / "release").mkdir()
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=tmp_path / "release", check=True)
    return tmp_path


@long
def test_blocks_in_flight_and_open_alerts_go_on(cluster, released):
    def old(*arguments):
        log = released / f"old{len(cluster.workers)}.log"
        cluster.workers.append(Process("old_command", arguments, cluster.environment, log))
        cluster.callback(cluster.workers[-1].kill)
        return cluster.workers[-1]

    def stop(worker):
        worker.terminate()
        assert worker.wait(60) == 0

    (released / "old_command.py").write_text(COMMAND)
    office = Office(hosts=12, days=3, seed=3)
    attacks = [Attack("scan", 2 * DAY + 10 * HOUR, host, 600) for host in (1, 4)]
    attacks += [Attack("flood", 2 * DAY + 10 * HOUR, 6, 600)]
    flows = pl.concat(simulate(office, attacks))
    split = (flows["ts"] >= office.start + 2 * DAY).arg_max()
    (released / "clean.log").write_text("".join(conn_log([flows[:split]])))
    assert old("train", "clean.log", "--model", "old.model").wait(900) == 0
    assert old("init", "--model", "old.model", "--partitions", 4).wait(300) == 0
    live = flows[split:]
    messages, attacked = zeek_messages(live), (live["label"] != "benign").arg_true()
    cuts = [0, *(int(attacked.quantile(share)) for share in (0.3, 0.4, 0.5, 0.6)), len(live)]
    parts = (messages[begin:end] for begin, end in pairwise(cuts))

    # Stopped against the flow, so that every topic is left with something.
    workers = [old("run", "--role", role) for role in ROLES]
    cluster.send(next(parts))
    cluster.drained(900)
    is_first_layout = cluster.store.redis.hget(cluster.store.key("layout"), "version") == b"1"
    cluster.start().fails_with("runs an earlier release")
    before = {alert["rarepath"]["alert_id"]: alert for alert in cluster.read("alerts")}
    for worker in reversed(workers):
        stop(worker)
        cluster.send(next(parts))
        if worker is workers[2]:
            eventually(lambda: cluster.status()["lag_by_topic"]["trajectories"])
        elif worker is workers[1]:
            eventually(lambda: cluster.status()["lag_by_topic"]["states"])
    groupers = len(cluster.store.redis.keys(cluster.store.key("state:flagged:*")))
    assert (groupers > 1) == is_first_layout

    cluster.environment["RAREPATH_UPDATE_EVERY"] = "1"
    cluster.start()
    cluster.send(next(parts))
    found = cluster.drained(300)
    assert (found["read"], found["scored"]) == (len(messages), len(messages))
    assert warnings(found) == []
    assert found["learned"] == sum(cluster.store.counters("transitions").values())

    def revisions(host):
        alerts = (a for a in cluster.read("alerts") if a["rule"]["name"] in ("scan", "burst"))
        ours = (alert["rarepath"] for alert in alerts if alert["host"]["ip"][0] == host)
        return sorted(ours, key=lambda each: each["revision"])

    for host in map(office.address, (1, 4, 6)):
        [id] = (id for id, alert in before.items() if alert["host"]["ip"][0] == host)
        attacks = len(live.filter(pl.col("label") != "benign", src_ip=host))
        eventually(lambda: revisions(host)[-1]["count"] > 0.9 * attacks)  # noqa: B023
        told = revisions(host)
        assert {each["alert_id"] for each in told} == {id}
        assert [each["revision"] for each in told] == list(range(1, len(told) + 1))
        assert [each["status"] for each in told].count("open") == 1
