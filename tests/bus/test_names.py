"""Names from a mixed topic, on real Kafka and Redis."""

import struct
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import orjson
import polars as pl
import pytest

from pipeline.bus.agents.assign import WARM_UP
from pipeline.bus.agents.entities import Entities
from pipeline.bus.agents.naming import joined
from pipeline.detector.embedded import Detector
from pipeline.detector.model_file import save_checkpoint
from pipeline.detector.settings import DetectorSettings
from pipeline.detector.training import train
from pipeline.identity.names import Names
from pipeline.records import parse_messages
from tests import named_office as m57
from tests.alerts.scenes import latest, revisions
from tests.records.name_logs import PROXY, SERVER, conn, connect, dns
from tests.records.samples import jsonl, read


def messages(records):
    """As Zeek's plugin sends them: with no key."""
    return [(None, orjson.dumps(record)) for record in records]


def told(alerts):
    """The kind, host and peers of each alert about a name."""
    return sorted(
        (a["rule"]["name"], *a["host"]["ip"], *main["peers"])
        for a in latest(alerts)
        if not (main := a["rarepath"]["activities"][0])["peers"][0][-1].isdigit()
        and a["rule"]["name"] in ("beacon", "dns_tunnel")
    )


@pytest.fixture(scope="module")
def proxied(data):
    """The capture's flows through the proxy, moved to the night after M57's day."""
    records = [r for r in m57.records_in(data / "zeek-folders/proxy") if r["id.resp_p"] == 3128]
    shift = m57.CUT + 12 * 3600 - min(record["ts"] for record in records)
    return m57.as_written(record | {"ts": record["ts"] + shift} for record in records)


def test_a_mixed_topic_gives_the_alerts_of_the_files_through_a_kill(cluster, data, proxied):
    baseline, rest = m57.m57(data)
    # Some of the tunnel is in the DNS log alone.
    rest = [
        r
        for r in rest
        if not ("conn_state" in r and "tunnel" in r["uid"] and r["ts"] > m57.CUT + 16_000)
    ]
    records = rest + proxied
    checkpoint = train(read(jsonl(*baseline)).frame, DetectorSettings())
    save_checkpoint(checkpoint, cluster.folder / "m57.npz")
    cluster.call("init", "--model", "m57.npz", "--partitions", 3)
    # It dies between a request to the proxy and the flow that the request names.
    cut = len(rest) + next(n for n in range(99, 999) if "conn_state" in proxied[n])
    cluster.send(messages(records[:cut]))
    doomed = cluster.start("--frozen")
    cluster.drained()
    doomed.kill()
    cluster.send(messages(records[cut:]))
    cluster.start("--frozen")
    counts = cluster.drained()

    file = read(jsonl(*records))
    assert (counts["read"], counts["names"]) == (file.tally.read, file.tally.names)
    detector = Detector(checkpoint, frozen=True)
    expected = told(revisions(detector.process(file.frame)))
    assert told(cluster.read("alerts")) == expected
    assert counts["scored"] == detector.counts["scored"]
    assert counts["flagged"] == pytest.approx(detector.counts["flagged"], rel=0.02)
    assert expected == [
        ("beacon", "10.136.0.18", "honestimnotevil.com"),
        ("beacon", m57.BEACON_HOST, m57.BEACON_DOMAIN),
        ("dns_tunnel", m57.TUNNEL_HOST, m57.TUNNEL_DOMAIN),
    ]


def test_warm_up_learns_names(cluster, proxied):
    cluster.environment["RAREPATH_WARM_UP"] = "300"
    cluster.call("init", "--partitions", 2)
    cluster.send(messages(proxied))
    cluster.start("--frozen")
    counts = cluster.drained()
    assert (counts["warming"], counts["scored"]) == (300, 107)
    assert "honestimnotevil.com" in cluster.models.live().relations.table["server"]


def test_a_name_that_follows_its_flow_within_a_round_still_counts():
    records = [conn(0, "C1", PROXY), conn(1, "C2", PROXY), connect(0, "a.example", "C1")]
    parsed = parse_messages([value for _, value in messages(records)])
    rows = pl.concat([parsed.frame, parsed.sightings], how="diagonal")
    named = joined([(Names(), rows)], lambda rows: np.arange(len(rows)))
    assert named["domain"].to_list() == ["a.example", None]


def test_warm_up_gets_each_lookup_once_and_counts_only_flows(cluster):
    cluster.call("init", "--partitions", 2)
    cluster.start("--frozen")
    for records in ([conn(0), dns(1, "a.example", SERVER)], [dns(2, "b.example")]):
        cluster.send(messages(records))
        counts = cluster.drained()
    assert (counts["read"], counts["names"], counts["warming"]) == (1, 2, 1)
    assert cluster.store.counters(WARM_UP) == {"offered": 3, "settled": 3, "held": 1}


def test_names_that_0_2_0_left_in_redis_go_on_working():
    stored = (Path(__file__).parents[1] / "identity/names-0.2.0.json").read_bytes()
    entities = Entities(SimpleNamespace(is_tracking=lambda: False), range(12))
    removal = b'{"connections":[["10.0.0.5 C0",null]]}'
    for names in (stored, removal):
        entities.apply(struct.pack("<qI", -1, len(names)) + names)
    flows = parse_messages([orjson.dumps(conn(50))]).frame
    successor = Entities(SimpleNamespace(is_tracking=lambda: False), range(12))
    successor.apply(entities.dump())
    assert successor.names.join(flows)["domain", "host_name"].rows() == [("example.co.uk", "pc")]
