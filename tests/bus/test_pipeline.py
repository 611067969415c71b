"""The detector on real Kafka and Redis, against the embedded run."""

import gzip
import json
import random
import time

import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

from pipeline.bus.topics import ROLES
from pipeline.detector.model_file import save_checkpoint
from pipeline.detector.settings import DetectorSettings
from pipeline.detector.training import train
from pipeline.records import parse_messages
from pipeline.records.simulator import conn_log
from tests.bus.rig import assert_same_scores, embedded, eventually, zeek_messages


def test_kdd_rows_through_three_workers_score_as_embedded(cluster, data, whole):
    rows = gzip.decompress((data / "kdd99/kddcup.data_10_percent.gz").read_bytes()).splitlines()
    normal = [row for row in rows[:100_000] if row.endswith(b"normal.")]
    checkpoint = train(parse_messages(normal[:20_000]).frame.drop("message"), DetectorSettings())
    save_checkpoint(checkpoint, cluster.folder / "kdd.npz")
    rows = rows[100_000:] if whole else rows[100_000:][::20]
    cluster.call("init", "--model", "kdd.npz")
    for role in ROLES:
        cluster.start("--role", role, "--frozen", "--publish-scores")
    places = cluster.send((b"kdd", row) for row in rows)
    cluster.drained(600)

    shown = json.loads(cluster.call("status", "--json").stdout)
    assert (shown["phase"], shown["lag"], shown["warnings"]) == ("detecting", 0, [])
    assert (shown["read"], shown["scored"], shown["learned"]) == (len(rows), len(rows), 0)
    assert_same_scores(cluster.scores(places), embedded(checkpoint, rows, frozen=True))
    assert len({a["rarepath"]["alert_id"] for a in cluster.read("alerts")}) == shown["alerts"] > 0


def test_warm_up_takes_its_share_of_a_backlog_through_a_kill(cluster, office):
    cluster.environment["RAREPATH_WARM_UP"] = "3000"
    flows = office.clean[:12_000]
    messages = [(b"one partition", value) for _, value in zeek_messages(flows)]
    cluster.call("init", "--partitions", 2)
    places = cluster.send(messages[:1000])
    doomed = cluster.start("--frozen", "--publish-scores")
    cluster.drained()
    assert "warm-up has 1,000 of 3,000 records" in cluster.call("status").stdout
    assert "no live model" in cluster.call("model", "info", check=False).stderr
    doomed.kill()

    suricata = {"event_type": "flow", "timestamp": "2026-01-05T08:00:00Z", "proto": "TCP"}
    suricata |= {"src_ip": "10.0.0.1", "dest_ip": "10.0.0.2"}
    suricata["flow"] = {"start": suricata["timestamp"], "pkts_toserver": 1, "bytes_toserver": 60}
    cluster.send([(b"one partition", json.dumps(suricata).encode())])
    places += cluster.send(messages[1000:])
    cluster.start("--frozen", "--publish-scores", "--set", "delivery.runner.MESSAGES.size=1000000")
    found = cluster.drained()
    assert (found["read"], found["skipped"]) == (len(flows), 1)
    assert (found["warming"], found["scored"]) == (3000, len(flows) - 3000)
    expected = embedded(DetectorSettings(warm_up=3000), [m for _, m in messages], frozen=True)
    assert_same_scores(cluster.scores(places), expected)


def test_an_unkeyed_topic_ranks_as_embedded_as_a_backlog_and_live(
    cluster, office, trained, model_file
):
    topic = f"{cluster.settings.namespace}-zeek"
    cluster.admin.create_topics({topic: {"num_partitions": 12}}, wait_for_metadata=True)
    cluster.call("init", "--model", model_file, "--input-topic", topic)
    values = [value for _, value in zeek_messages(office.attacked)]
    attack = office.attacked["label"] != "benign"
    half = int(attack.arg_true().median())
    places = cluster.send((None, value) for value in values[:half])
    assert cluster.status()["phase"] == "catching_up"
    cluster.start("--publish-scores")
    cluster.drained()
    old = cluster.read("alerts")
    places += cluster.send((None, value) for value in values[half:])
    assert cluster.drained()["scored"] == len(values)

    assert len({partition for partition, _ in places}) == 12
    ours, theirs = cluster.scores(places)["score"], embedded(trained, values)["score"]
    for part in (slice(half), slice(half, None)):
        auc, expected = (roc_auc_score(attack[part], each[part]) for each in (ours, theirs))
        print(f"AUC {auc:.4f}, embedded {expected:.4f}")
        assert auc == pytest.approx(expected, abs=0.01)
    assert {alert["rarepath"]["backlog"] for alert in old} == {True}
    new = [alert for alert in cluster.read("alerts") if alert not in old]
    assert {a["rarepath"]["backlog"] for a in new if a["rarepath"]["status"] == "open"} == {False}


@pytest.mark.parametrize("tie", [200, 10**6], ids=["200 a millisecond", "one time for all"])
def test_tied_message_times_score_as_the_file_does(cluster, office, trained, model_file, tie):
    """In many rounds, so that some end within a tie."""
    cluster.environment["RAREPATH_INPUT_PARTITIONS"] = "3"
    cluster.call("init", "--model", model_file, "--partitions", 3)
    values, chance = [value for _, value in zeek_messages(office.clean[:5000])], random.Random(1)
    start = int(time.time() - 3600) * 1000
    places = cluster.send(
        ((None, value) for value in values),
        lambda index: {"partition": chance.randrange(3), "timestamp_ms": start + index // tie},
    )
    cluster.start("--frozen", "--publish-scores", "--set", "delivery.runner.MESSAGES.size=500000")
    cluster.drained()
    assert_same_scores(cluster.scores(places), embedded(trained, values, frozen=True))


def test_a_user_sends_a_file_and_reads_the_alerts(cluster, office, trained, model_file):
    assert "rarepath init" in cluster.call("status", check=False).stderr
    assert "rarepath init" in cluster.call("alerts", check=False).stderr
    assert "--start takes" in cluster.call("init", "--start", "monday", check=False).stderr
    cluster.call("init", "--model", model_file, "--partitions", 3)
    (cluster.folder / "conn.log").write_text("".join(conn_log([office.attacked])))
    worker = cluster.start()
    assert f"sent {len(office.attacked):,} records" in cluster.call("produce", "conn.log").stderr
    found = cluster.drained()
    assert found["scored"] == len(office.attacked)

    printed = cluster.call("alerts", "--no-follow").stdout.splitlines()
    alerted = {json.loads(line)["host"]["ip"][0] for line in printed}
    assert set(office.attacked.filter(pl.col("label") == "scan")["src_ip"]) < alerted
    assert cluster.call("alerts", "--no-follow", "--new").stdout == ""
    eventually(lambda: cluster.models.live().version > trained.model.version)
    cluster.stop()
    assert "WARNING" not in worker.said
    learned = cluster.models.live().version
    assert (
        f"keeps its model, version {learned}" in cluster.call("init", "--model", model_file).stderr
    )
    assert "no worker has the role assign, update, score" in cluster.call("status").stdout
