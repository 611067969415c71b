"""Three days of a file server, written by hand, with an intruder's hops and a theft on the last."""

import polars as pl

from pipeline.alerts.published import Revision
from pipeline.detector.tracking.entities import identify
from pipeline.history.recorder import Recorder
from pipeline.records.schema import FLOW_SCHEMA
from pipeline.words import timestamp
from tests.web.leads import START, lead

SERVER, FIRST, SECOND = "10.0.0.12", "10.0.1.10", "10.0.1.12"
CLIENTS = [f"10.0.{2 + n // 250}.{1 + n % 250}" for n in range(300)]  # more than a page of rows
DROP, NEWCOMER = "drop.example", "10.0.1.99"
HOPS_AT = START + 2.5 * 86_400


def flow(at, source, destination, port, **more):
    row = {"ts": float(at), "src_ip": source, "dst_ip": destination, "dst_port": port}
    row |= {"src_port": 50_000, "proto": "tcp", "conn_state": "SF", "duration": 1.0}
    row |= {"src_bytes": 1000, "dst_bytes": 5000, "src_packets": 9, "dst_packets": 9}
    return row | {"sensor": "zeek"} | more


def flows(name=DROP):
    hours = [START + 3600 * hour for hour in range(0, 72, 6)]
    rows = [flow(at, client, SERVER, 445) for at in hours for client in (FIRST, SECOND, *CLIENTS)]
    rows += [flow(HOPS_AT, FIRST, SECOND, 445), flow(HOPS_AT + 600, SECOND, SERVER, 5985)]
    rows += [flow(HOPS_AT, NEWCOMER, SERVER, 445)]
    theft = {"server_name": name, "domain": name, "src_bytes": 10**6}
    rows += [flow(HOPS_AT + 900 + n, SERVER, "203.0.113.9", 443, **theft) for n in range(7)]
    return pl.DataFrame(rows, FLOW_SCHEMA).with_columns(pl.col(pl.Boolean).fill_null(False))


def alerts(name=DROP):
    hops = [
        {"source": FIRST, "destination": SECOND, "port": 445, "time": timestamp(HOPS_AT)},
        {"source": SECOND, "destination": SERVER, "port": 5985, "time": timestamp(HOPS_AT + 600)},
    ]
    chain, theft = lead(3, SERVER, "tcp/445"), lead(1, name)
    chain["rarepath"]["chain"]["hops"] = [hop | {"transport": "tcp"} for hop in hops]
    chain["host"]["ip"], theft["host"]["ip"] = [FIRST], [SERVER]
    return [chain, theft]


def recorded(path, name=DROP, **columns):
    recorder = Recorder(path)
    recorder.add(identify(flows(name), ()).with_columns(**columns))
    recorder.add_alerts(map(Revision.of, alerts(name)))
    finding = {"host": SERVER, "address": SERVER, "port": "tcp/443", "direction": "outbound"}
    finding |= {"first": HOPS_AT, "last": HOPS_AT + 900, "connections": 7, "allowed": False}
    finding |= {"id": "f1", "peer": name, "terms": [{"name": "a_term", "value": 1.5}]}
    scores = {"upload": 2.0, "beacon": 0.7}  # the upload is the theft, which alerted
    findings = [finding | {"kind": kind, "score": score} for kind, score in scores.items()]
    recorder.add_findings(pl.DataFrame(findings))
    recorder.flush()
    return path
