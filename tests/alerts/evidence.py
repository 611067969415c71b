"""Rows and alerts made by hand, for tests of triage that must not depend on detection."""

import polars as pl

from pipeline.detector.tracking.entities import identify
from tests.flows import flows

HOST = "10.0.0.9"


def evidence(count=1, kind=None, **columns):
    """Identified flows from HOST, each as evidence of a kind."""
    ordinary = {"src_ip": HOST, "dst_ip": "192.0.2.7", "dst_port": 443, "proto": "tcp"}
    kinds = pl.Series(kind if isinstance(kind, list) else [kind] * count, dtype=pl.String)
    return identify(flows(count, **ordinary | columns), ()).with_columns(kind=kinds)


def activity(kind, peers, ports=("tcp/443",)):
    return {
        "kind": kind,
        "peers": list(peers[:10]),
        "distinct_peers": len(peers),
        "ports": list(ports[:10]),
        "distinct_ports": len(ports),
    }


def alert(*activities, id="a1", direction="outbound", hosts=(HOST,), related=(), **ours):
    sample = {"direction": direction, "src_ip": hosts[0], "dst_ip": "192.0.2.7"}
    return {
        "@timestamp": "2026-01-07T12:00:00.000Z",
        "rule": {"name": activities[0]["kind"]},
        "host": {"ip": list(hosts)},
        "related": {"ip": [*hosts, *related]},
        "rarepath": {
            "alert_id": id,
            "entity": f"{hosts[0]} out",
            "activities": list(activities),
            "samples": [sample],
            **ours,
        },
    }
