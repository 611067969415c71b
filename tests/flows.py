"""Small batches of records, made by hand."""

import numpy as np
import polars as pl

from pipeline.records.schema import FLOW_DEFAULTS, FLOW_SCHEMA, KDD_CATEGORIES, KDD_SCHEMA

ORDINARY = {
    "ts": 1_767_600_000.0, "duration": 1.0, "src_ip": "10.0.0.5", "src_port": 50_000,
    "dst_ip": "192.0.2.7", "dst_port": 443, "proto": "tcp", "service": "ssl", "conn_state": "SF",
    "src_bytes": 700, "dst_bytes": 5000, "src_packets": 9, "dst_packets": 8, "sensor": "zeek",
}  # fmt: skip


def flows(count, **columns):
    """Ordinary flows. A column is one value for all, or a sequence.

    Each has a source port of its own, or they would be rows of one connection.
    """
    ports = {"src_port": ORDINARY["src_port"] + np.arange(count) % 15_000}
    given = dict.fromkeys(FLOW_SCHEMA) | FLOW_DEFAULTS | ORDINARY | ports | columns
    return pl.DataFrame(
        pl.Series(name, list(value) if np.ndim(value) else [value] * count, FLOW_SCHEMA[name])
        for name, value in given.items()
    )


def lookups(names, **columns):
    """DNS lookups at an inside resolver. A name's domain is its last two labels."""
    domains = [".".join(name.split(".")[-2:]) for name in names]
    counts = dict.fromkeys(("duration", "src_bytes", "dst_bytes", "src_packets", "dst_packets"))
    resolver = {"dst_ip": "10.0.0.10", "dst_port": 53, "proto": "udp", "service": "dns"}
    asked = {"lookup": True, "query": names, "query_domain": domains, "nxdomain": False}
    return flows(len(names), **counts | resolver | asked | {"conn_state": None} | columns)


def kdd_rows(count, seed=0):
    """Rows of three services, each in runs and with sizes of its own."""
    rng = np.random.default_rng(seed)
    kind = np.repeat(rng.integers(3, size=count), rng.integers(1, 4, count))[:count]
    numbers = {name: 0.0 for name, dtype in KDD_SCHEMA.items() if dtype == pl.Float64}
    words = dict(
        zip(KDD_CATEGORIES, ("tcp", np.array(["http", "smtp", "ftp"])[kind], "SF"), strict=True)
    )
    sizes = {"src_bytes": rng.lognormal(4 + 2 * kind, 0.3).round(), "sensor": "kdd"}
    given = dict.fromkeys(KDD_SCHEMA) | numbers | words | sizes
    return pl.DataFrame(given).cast(KDD_SCHEMA)


def long_connections(starts, host, peers):
    """Odd enough for an alert, and of a kind that can become a habit."""
    ends = {"src_ip": host, "dst_ip": peers * len(starts), "dst_port": 7000}
    times = np.repeat(starts, len(peers))
    return flows(len(times), ts=times, duration=12 * 3600.0, src_bytes=90_000, **ends)
