"""Excuses that entities earned for a whole port under format 1, which knew no peers.

Each holds for as long as it is used. New ones belong to a relation: see `relations.habits`.
"""

import numpy as np
import polars as pl

from pipeline.arrays import Flags, Floats, Integers
from pipeline.compiled import compiled
from pipeline.keys import Keys, mix, text_keys
from pipeline.relations.keyed import port_keys
from pipeline.signals.observations import Column, Observations, Rows, State

PORT_HABITS = State("habits", [Column("last", "f8"), Column("excused", "f4")], 2048)
FORGOTTEN = 30 * 86_400.0  # seconds without use


def excused_on_port(seen: Observations, asking: Flags) -> Flags:
    """Which of the `asking` records have such an excuse."""
    if (undone := seen.model.relations.port_habits_undone) and asking.any():
        asking = asking & ~np.isin(seen.key, entity_keys(*undone))
    keys = mix(seen.key[asking], seen.port[asking])
    excused = np.zeros(len(asking), bool)
    excused[asking] = _use(
        *seen.claim(PORT_HABITS.table, keys, seen.shard[asking]), seen.clock[asking]
    )
    return excused


def entity_keys(*hosts: str) -> Keys:
    """Of what each host sends, and of what it receives from outside."""
    return text_keys(pl.Series([f"{host} {side}" for host in hosts for side in ("out", "in")]))


def excused_ports(habits: Rows, host: str) -> list[tuple[bool, str]]:
    """Whether each of a host's excuses is inbound, and its port. Rows hold only a hash of that."""
    keys, found = habits["key"][habits["excused"] > 0], []
    for protocol in ("tcp", "udp", "icmp") if len(keys) else ():
        ports = pl.int_range(1 << 16, eager=True)
        tried = port_keys(pl.repeat(protocol, len(ports), eager=True), ports)
        for inbound, entity in zip((False, True), entity_keys(host)[:, None], strict=True):
            own = np.isin(mix(entity, tried), keys)
            found += [(inbound, f"{protocol}/{port}") for port in np.flatnonzero(own)]
    return found


@compiled
def _use(habits: Rows, slots: Integers, fresh: Flags, clocks: Floats) -> Flags:
    excused = np.zeros(len(slots), np.bool_)
    for record in range(len(slots)):
        habit = habits[slots[record]]
        if fresh[record] or abs(clocks[record] - habit["last"]) > FORGOTTEN:
            habit["excused"] = 0
        habit["last"], excused[record] = clocks[record], habit["excused"] > 0
    return excused
