"""Pace: how many connections one service got lately. It shows floods and password guessing."""

from typing import NamedTuple

import numpy as np

from pipeline.arrays import Flags, Floats
from pipeline.durations import HOUR, MINUTE
from pipeline.keys import mix
from pipeline.signals.fading import LAST_USED, fading_sums, silences
from pipeline.signals.observations import CHANNELS, Column, Observations, State

PACE_MEMORY = 10 * MINUTE  # so that a page load counts for less than a steady flood
LOGIN_MEMORY = 4 * HOUR
MAX_FAILED_LOGIN_BYTES = 20_000  # from the server; a session that got in receives more

# What one port of a host receives from outside is counted together, whoever sends it.
OFFERED_PORTS = State("offered_ports", [LAST_USED, Column("pace", "f4")], rows_per_shard=1024)
TABLES = (State(CHANNELS, [Column("pace", "f4"), Column("logins", "f4")]), OFFERED_PORTS)


class Pace(NamedTuple):
    pace: Floats  # connections, within about ten minutes
    logins: Floats  # short connections to a service that takes a password, within some hours
    is_login_attempt: Flags
    port_silence: Floats  # seconds since the host last received anything on this port from outside


def measure(seen: Observations) -> Pace:
    opens = seen.opens & ~seen.lookup
    pace = fading_sums(seen.channels, "pace", opens, seen.silence, PACE_MEMORY)
    attempt = opens & seen.login & ~seen.unanswered & (seen.received <= MAX_FAILED_LOGIN_BYTES)
    logins = fading_sums(seen.channels, "logins", attempt, seen.silence, LOGIN_MEMORY)
    port_silence = np.zeros(len(seen))
    if len(rows := np.flatnonzero(opens & seen.inbound)):
        keys = mix(seen.key[rows], seen.port[rows], seen.allowed[rows])
        ports = seen.claim(OFFERED_PORTS.table, keys, seen.shard[rows])
        unused = port_silence[rows] = silences(ports, seen.clock[rows])
        pace[rows] = fading_sums(ports, "pace", np.ones(len(rows)), unused, PACE_MEMORY)
    return Pace(pace * opens, logins * attempt, attempt, port_silence)
