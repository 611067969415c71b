"""Seeded, labelled traffic of an office, as Zeek would record it."""

from pipeline.records.simulator.attacks import ATTACKS, KINDS, NEW_APP, Attack, spread
from pipeline.records.simulator.connections import NEW_APP_PORT
from pipeline.records.simulator.log import conn_log
from pipeline.records.simulator.office import DAY, HOUR, Office
from pipeline.records.simulator.stream import simulate

__all__ = [
    "ATTACKS",
    "DAY",
    "HOUR",
    "KINDS",
    "NEW_APP",
    "NEW_APP_PORT",
    "Attack",
    "Office",
    "conn_log",
    "simulate",
    "spread",
]
