"""Seeded, labelled traffic of an office, as Zeek or a flow exporter would record it."""

from pipeline.records.simulator.attacks import (
    ATTACKS,
    CAMPAIGN,
    KINDS,
    NEW_APP,
    QUIET_ATTACKS,
    Attack,
    Stage,
    spread,
    truth,
)
from pipeline.records.simulator.changes import CHANGES, Change
from pipeline.records.simulator.connections import NEW_APP_PORT
from pipeline.records.simulator.exporter import flow_log, simulate_flows
from pipeline.records.simulator.log import conn_log
from pipeline.records.simulator.office import DAY, HOUR, Office
from pipeline.records.simulator.stream import simulate

__all__ = [
    "ATTACKS",
    "CAMPAIGN",
    "CHANGES",
    "DAY",
    "HOUR",
    "KINDS",
    "NEW_APP",
    "NEW_APP_PORT",
    "QUIET_ATTACKS",
    "Attack",
    "Change",
    "Office",
    "Stage",
    "conn_log",
    "flow_log",
    "simulate",
    "simulate_flows",
    "spread",
    "truth",
]
