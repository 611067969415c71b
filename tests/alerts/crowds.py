"""Traffic that touches many hosts, for the tests and the benchmarks."""

import numpy as np
import polars as pl

from tests.flows import flows

PROBE = {
    "duration": None, "service": None, "conn_state": "S0", "src_bytes": None, "dst_bytes": None,
    "src_packets": 1, "dst_packets": 0,
}  # fmt: skip
SWEEPER, VICTIM = "203.0.113.9", "10.0.0.17"


def addresses(first_byte, count, second_byte=64):
    """None of them is a broadcast address, or one of the simulated office's."""
    n = pl.int_range(count)
    parts = pl.lit(first_byte), second_byte + n // 64_000, n // 250 % 256, 1 + n % 250
    return pl.select(pl.format("{}.{}.{}.{}", *parts)).to_series()


def probes(count, start, seconds, **columns):
    series = {name: value for name, value in columns.items() if isinstance(value, pl.Series)}
    one = flows(1, **PROBE | {n: v for n, v in columns.items() if n not in series})
    return one[np.zeros(count, int)].with_columns(
        ts=start + np.linspace(0, seconds, count),
        src_port=(1024 + pl.int_range(count) % 60_000).cast(one["src_port"].dtype),
        **series,
    )


def sweep(hosts, port, start):
    return probes(hosts, start, 600, src_ip=SWEEPER, dst_ip=addresses(10, hosts), dst_port=port)


def forged_flood(sources, start, first_byte=10, victim=VICTIM):
    return probes(sources, start, 100, src_ip=addresses(first_byte, sources), dst_ip=victim)


def merged(*traffic):
    """In the order of a log."""
    end = pl.col("ts") + pl.col("duration").fill_null(0)
    return pl.concat(traffic).sort(end, maintain_order=True)
