"""Seeded, labelled traffic of an office, as Zeek or a flow exporter would record it.

Its attacks can also be added to the logs of any other network.
"""

from pipeline.durations import DAY, HOUR
from pipeline.records.simulator.adding import Drawn, draw, with_attacks
from pipeline.records.simulator.attacks import (
    ATTACKS,
    CAMPAIGN,
    KINDS,
    QUIET_ATTACKS,
    Attack,
    spread,
    truth,
)
from pipeline.records.simulator.changes import CHANGES, Change
from pipeline.records.simulator.connections import NEW_APP_PORT
from pipeline.records.simulator.exporter import flow_log, simulate_flows
from pipeline.records.simulator.log import conn_log
from pipeline.records.simulator.network import Network, NoPlaceError, network_of
from pipeline.records.simulator.office import Office
from pipeline.records.simulator.scene import NEW_APP, Stage
from pipeline.records.simulator.stream import simulate
from pipeline.records.simulator.techniques import TECHNIQUES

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
    "TECHNIQUES",
    "Attack",
    "Change",
    "Drawn",
    "Network",
    "NoPlaceError",
    "Office",
    "Stage",
    "conn_log",
    "draw",
    "flow_log",
    "network_of",
    "simulate",
    "simulate_flows",
    "spread",
    "truth",
    "with_attacks",
]
