"""One day of the simulated office on which something of every kind happens."""

from dataclasses import replace
from functools import cache

import numpy as np
import polars as pl

from pipeline.records.schema import END
from pipeline.records.simulator import DAY, HOUR, Attack, simulate
from tests.alerts.crowds import addresses, forged_flood, merged, sweep
from tests.alerts.scenes import MONDAY, OFFICE
from tests.flows import flows

TECHNIQUES = (
    "campaign", "rotating-beacon", "held-shell", "spread-dns-tunnel", "generated-domains",
    "slow-scan", "guessing", "spraying", "collection", "new-service", "server-calls-out", "order",
)  # fmt: skip
START = OFFICE.start + MONDAY


@cache
def eventful_day():
    attacks = [Attack(name, MONDAY + (6 + n) * HOUR, n) for n, name in enumerate(TECHNIQUES)]
    day = pl.concat(simulate(replace(OFFICE, days=8), attacks)).filter(END > START)
    named = {"server_name": "www.example.com", "domain": "example.com"}
    times = START + 9 * HOUR + 300.0 * np.arange(100)
    outbreak = (flows(100, ts=times + n, src_ip=OFFICE.address(n), **named) for n in range(13, 19))
    # The file server fails for a while, and some connections are logged twice.
    down = (pl.col("dst_port") == 445) & ((pl.col("ts") - START) // HOUR == 15)
    failed = day.filter(down).with_columns(conn_state=pl.lit("S0"), dst_bytes=0, dst_packets=0)
    parts = day.filter(~down), failed.cast(day.schema), day.gather_every(50), *outbreak
    swaps = flows(
        100, ts=times, src_ip=OFFICE.address(19), dst_ip=addresses(45, 100), dst_port=40_000
    )
    crowds = sweep(300, 22, START + DAY / 2), forged_flood(1500, START + DAY / 3)
    return merged(*parts, swaps, *crowds)
