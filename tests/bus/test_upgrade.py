"""A namespace that the workers of an earlier release left in mid-stream."""

import gzip
import subprocess
from itertools import pairwise

import orjson
import polars as pl
import pytest

from pipeline.bus.operations.status import warnings
from pipeline.bus.topics import ROLES
from pipeline.records.simulator import DAY, HOUR, Attack, Office, conn_log, simulate
from tests import named_office as m57
from tests.alerts.scenes import VALIDATOR
from tests.bus.rig import ROOT, Process, eventually, zeek_messages
from tests.marks import long

RELEASES = {"0.1.0": "55e97db", "0.2.0": "d9e74f8"}
COMMAND = "import sys; sys.path.insert(0, 'release'); from pipeline.cli.main import main; main()"
pytestmark = long


class Release:
    """Runs the commands of an earlier release, in the cluster's namespace."""

    def __init__(self, cluster, version):
        self._cluster, folder = cluster, cluster.folder
        command = ["git", "archive", RELEASES[version], "pipeline"]
        archive = subprocess.run(command, cwd=ROOT, capture_output=True)
        if archive.returncode:
            pytest.skip("the release is not in this clone's history")
        (folder / "release").mkdir()
        subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder / "release", check=True)
        (folder / "old_command.py").write_text(COMMAND)

    def start(self, *arguments):
        cluster = self._cluster
        log = cluster.folder / f"old{len(cluster.workers)}.log"
        cluster.workers.append(Process("old_command", arguments, cluster.environment, log))
        cluster.callback(cluster.workers[-1].kill)
        return cluster.workers[-1]

    def stop(self, worker):
        worker.terminate()
        assert worker.wait(60) == 0

    def train(self, text):
        (self._cluster.folder / "clean.log").write_bytes(text)
        assert self.start("train", "clean.log", "--model", "old.model").wait(900) == 0
        assert self.start("init", "--model", "old.model", "--partitions", 4).wait(300) == 0

    def upgrade_amid(self, messages, cuts):
        """Returns the alerts from before, by id, and the status at the end.

        The old workers are stopped against the flow at the four cuts, so that every topic is left
        with something.
        """
        cluster = self._cluster
        parts = (messages[begin:end] for begin, end in pairwise([0, *cuts, len(messages)]))
        workers = [self.start("run", "--role", role) for role in ROLES]
        cluster.send(next(parts))
        cluster.drained(900)
        cluster.start().fails_with("runs an earlier release")
        before = {alert["rarepath"]["alert_id"]: alert for alert in cluster.read("alerts")}
        for worker, left in zip(workers[::-1], ("trajectories", "states", None), strict=True):
            self.stop(worker)
            cluster.send(next(parts))
            eventually(lambda: not left or cluster.status()["lag_by_topic"][left])  # noqa: B023
        cluster.environment["RAREPATH_UPDATE_EVERY"] = "0"
        cluster.start()
        cluster.send(next(parts))
        found = cluster.drained(300)
        assert warnings(found) == []
        assert found["learned"] == sum(cluster.store.counters("transitions").values())
        return before, found


def assert_it_went_on(cluster, id):
    """Returns the alert's last revision."""
    alerts = [alert for alert in cluster.read("alerts") if alert["rarepath"]["alert_id"] == id]
    VALIDATOR.validate(alerts[-1])
    told = sorted((alert["rarepath"] for alert in alerts), key=lambda each: each["revision"])
    assert [each["revision"] for each in told] == list(range(1, len(told) + 1))
    assert [each["status"] for each in told].count("open") == 1
    assert "terms" in told[-1]  # today's worker wrote it
    return told[-1]


def ids_of(alerts, host, *kinds):
    own = (a for a in alerts if a["rule"]["name"] in kinds and a["host"]["ip"][0] == host)
    return {alert["rarepath"]["alert_id"] for alert in own}


@pytest.mark.parametrize("version", RELEASES)
def test_blocks_in_flight_and_open_alerts_go_on(cluster, version):
    office, old = Office(hosts=12, days=3, seed=3), Release(cluster, version)
    attacks = [Attack("scan", 2 * DAY + 10 * HOUR, host, 600) for host in (1, 4)]
    attacks += [Attack("flood", 2 * DAY + 10 * HOUR, 6, 600)]
    flows = pl.concat(simulate(office, attacks))
    split = (flows["ts"] >= office.start + 2 * DAY).arg_max()
    old.train("".join(conn_log([flows[:split]])).encode())
    live = flows[split:]
    attacked = (live["label"] != "benign").arg_true()
    cuts = [int(attacked.quantile(share)) for share in (0.3, 0.4, 0.5, 0.6)]
    before, found = old.upgrade_amid(zeek_messages(live), cuts)

    assert (found["read"], found["scored"]) == (len(live), len(live))
    for host in map(office.address, (1, 4, 6)):
        [id] = ids_of(before.values(), host, "scan", "burst")
        assert ids_of(cluster.read("alerts"), host, "scan", "burst") == {id}
        attacks = len(live.filter(pl.col("label") != "benign", src_ip=host))
        assert 0.9 * attacks < assert_it_went_on(cluster, id)["count"] < 1.1 * attacks


def test_a_tunnel_and_a_named_beacon_go_on(cluster, data):
    (baseline, rest), old = m57.m57(data), Release(cluster, "0.2.0")
    old.train(b"\n".join(map(orjson.dumps, baseline)))
    tunnel = pl.Series(["tunnel" in record.get("uid", "") for record in rest]).arg_true()
    cuts = [int(tunnel.quantile(share)) for share in (0.3, 0.35, 0.4, 0.45)]
    before, found = old.upgrade_amid([(None, orjson.dumps(record)) for record in rest], cuts)

    assert found["read"] == sum("conn_state" in record for record in rest) <= found["scored"]
    for host, kind in ((m57.TUNNEL_HOST, "dns_tunnel"), (m57.BEACON_HOST, "beacon")):
        [id] = ids_of(cluster.read("alerts"), host, kind)
        earlier = before[id]["rarepath"]["count"] if id in before or kind == "dns_tunnel" else 0
        assert assert_it_went_on(cluster, id)["count"] > earlier


def test_kdd_rows_go_on(cluster, data):
    rows = gzip.decompress((data / "kdd99/kddcup.data_10_percent.gz").read_bytes()).splitlines()
    old, flood = (
        Release(cluster, "0.2.0"),
        [row for row in rows if row.endswith(b"neptune.")][:1000],
    )
    old.train(b"\n".join(rows[:5000]))
    before, found = old.upgrade_amid([(b"kdd", row) for row in flood], [200, 400, 600, 800])

    [id] = before
    assert assert_it_went_on(cluster, id)["count"] == found["flagged"] > 0.95 * found["scored"]
    assert (found["scored"], found["alerts"]) == (len(flood), 1)


def test_warm_up_goes_on(cluster, data):
    records, old = m57.m57(data)[0], Release(cluster, "0.2.0")
    messages = [(b"one partition", orjson.dumps(record)) for record in records]
    cluster.environment["RAREPATH_WARM_UP"] = "1000"
    assert old.start("init", "--partitions", 2).wait(300) == 0
    assigner, updater = (old.start("run", "--role", role) for role in ("assign", "update"))
    cluster.send(messages[:400])
    cluster.drained(300)
    old.stop(updater)
    cluster.send(messages[400:800])
    eventually(lambda: cluster.status()["lag_by_topic"]["samples"])
    old.stop(assigner)
    cluster.start()
    cluster.send(messages[800:])
    found = cluster.drained(300)
    assert (found["warming"], found["scored"]) == (1000, found["read"] - 1000)
