"""Backlogs as exporters and shippers write them, on real Kafka."""

import orjson
import polars as pl

from pipeline.alerts.settings import AlertSettings
from pipeline.detector.alerting import Alerter
from pipeline.detector.embedded import Detector
from pipeline.detector.model_file import save_checkpoint
from pipeline.detector.settings import DetectorSettings
from pipeline.detector.training import train
from pipeline.records import parse_messages
from pipeline.records.simulator import DAY, HOUR, Attack, Office, flow_log, simulate
from tests.bus.rig import zeek_messages

OFFICE = Office(hosts=8, days=2, seed=3)
SPLIT = OFFICE.start + DAY


def learn_first_day(cluster, values):
    """Returns the model, and the messages and the records of the second day."""
    records = parse_messages(values).frame.drop("message")
    split = (records["ts"] >= SPLIT).arg_max()
    checkpoint = train(records[:split], DetectorSettings())
    save_checkpoint(checkpoint, cluster.folder / "model.npz")
    cluster.call("init", "--model", "model.npz", "--partitions", 3)
    return checkpoint, values[split:], records[split:]


def told(alerts):
    """The kind and the source of each alert, at its last revision."""
    ordered = sorted(alerts, key=lambda alert: alert["rarepath"]["revision"])
    last = {alert["rarepath"]["alert_id"]: alert for alert in ordered}
    return sorted((alert["rule"]["name"], alert["source"]["ip"]) for alert in last.values())


def told_by_zeek(attacks):
    """What an embedded run says of the same traffic, with one clean row for each connection."""
    flows = pl.concat(simulate(OFFICE, attacks))
    split = (flows["ts"] >= SPLIT).arg_max()
    detector = Detector(train(flows[:split], DetectorSettings()), frozen=True)
    alerter = Alerter(AlertSettings())
    alerts = [a for scored in detector.process(flows[split:]) for a in alerter.follow(scored, 0)]
    return told(alerts + alerter.flush(0))


def test_slices_and_replies_are_one_connection(cluster):
    attacks = [Attack("exfiltration", DAY + 10 * HOUR, 1)]
    attacks += [Attack("long-connection", DAY + HOUR, 2, duration=16 * HOUR)]
    values = "".join(flow_log(OFFICE, attacks)).encode().splitlines()
    checkpoint, values, records = learn_first_day(cluster, values)
    (cluster.folder / "flows.json").write_bytes(b"\n".join(values))
    cluster.start("--frozen", "--publish-scores")
    cluster.call("produce", "flows.json")
    found = cluster.drained()

    detector = Detector(checkpoint, frozen=True)
    list(detector.process(records))
    for name in ("scored", "flagged", "turned", "joined", "duplicates"):
        assert found[name] == detector.counts[name]
    assert found["joined"] > found["turned"] > len(values) / 3
    assert f"{found['turned']:,} turned" in cluster.call("status").stdout
    scores = pl.DataFrame(cluster.read("scores"), infer_schema_length=None)
    assert scores.group_by("entity").agg(pl.col("partition").n_unique())["partition"].max() == 1
    said = told(cluster.read("alerts"))
    assert said == told_by_zeek(attacks)
    assert {("long_connection", OFFICE.address(2)), ("upload", OFFICE.address(1))} <= set(said)


def as_filebeat(line):
    """Before ingestion, all read in the same second."""
    zeek = orjson.loads(line)

    def end(side):
        amounts = {"bytes": zeek.get(f"{side}_ip_bytes"), "packets": zeek.get(f"{side}_pkts")}
        return {"ip": zeek[f"id.{side}_h"], "port": zeek[f"id.{side}_p"], **amounts}

    connection = {"ts": zeek["ts"], "state": zeek["conn_state"], "history": zeek.get("history")}
    return orjson.dumps(
        {
            "@timestamp": "2026-03-01T12:00:00.000Z",
            "event": {"module": "zeek", "dataset": "zeek.connection"},
            "temp": {"duration": zeek.get("duration")},
            "zeek": {"session_id": zeek["uid"], "connection": connection},
            "source": end("orig"),
            "destination": end("resp"),
            "network": {"transport": zeek["proto"], "protocol": zeek.get("service")},
        }
    )


def test_filebeats_backlog_keeps_its_beacon_and_is_no_flood(cluster):
    attacks = [Attack("beacon", DAY + 10 * HOUR, 1)]
    flows = pl.concat(simulate(OFFICE, attacks))
    _, values, _ = learn_first_day(cluster, [as_filebeat(line) for _, line in zeek_messages(flows)])
    cluster.send((None, value) for value in values)
    cluster.start("--frozen")
    assert cluster.drained()["scored"] == len(values)
    said = told(cluster.read("alerts"))
    assert said == told_by_zeek(attacks)
    assert ("beacon", OFFICE.address(1)) in said


def test_a_half_blind_sensor_and_a_topic_out_of_order_are_each_named_once(cluster):
    values = [line for _, line in zeek_messages(pl.concat(simulate(OFFICE)))]
    _, values, _ = learn_first_day(cluster, values)
    unseen = {"proto": "tcp", "conn_state": "SH", "history": "SADF", "resp_pkts": 0}
    cluster.send((None, orjson.dumps(orjson.loads(line) | unseen)) for line in values[::-1])
    worker = cluster.start("--frozen")
    cluster.drained()
    warnings = cluster.call("status").stdout
    for notice in ("the sensor is half blind", "far out of order"):
        assert warnings.count(notice) == worker.said.count(notice) == 1
