"""What a real sensor also logs: multicast and broadcast chatter, and missed handshakes."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pipeline.durations import MINUTE
from pipeline.records.simulator import addresses
from pipeline.records.simulator.benign import Piece, parts_of, ticks
from pipeline.records.simulator.connections import (
    MIDSTREAM,
    NUMBERS,
    REJECTED,
    UNANSWERED,
    Rows,
    client_ports,
    connect,
)
from pipeline.records.simulator.office import Office

MISSED_SHARE = 0.02  # This share of the TLS of browsing, mail and the web server is missed.
MISSED_PROFILES = [NUMBERS[name] for name in ("tls", "imap", "visit")]
JITTER = 1.0  # seconds, of an announcement's timer


class Announcement(NamedTuple):
    profile: str
    group: int | None  # None is the subnet's broadcast address
    period: float
    share: float  # the share of the workstations that send it while they are in use
    packets: int
    own_port: bool  # whether it is sent from the port that it is sent to


ANNOUNCEMENTS = (
    Announcement("ssdp", addresses.SSDP_GROUP, 5 * MINUTE, 0.12, packets=4, own_port=False),
    Announcement("mdns", addresses.MDNS_GROUP, 20 * MINUTE, 0.2, packets=3, own_port=True),
    Announcement("mdns", addresses.MDNS_IPV6_GROUP, 20 * MINUTE, 0.1, packets=3, own_port=True),
    Announcement("netbios", None, 12 * MINUTE, 0.15, packets=1, own_port=True),
)


def chatter(office: Office) -> Iterator[Piece]:
    """Announcements on timers, which nobody answers."""
    rng = office.random("chatter")
    phases, luck = rng.random((2, len(ANNOUNCEMENTS), office.hosts))
    for day in office.calendar(office.start):
        shifts = office.shifts(day)
        for begin, end in parts_of(day, office):
            pieces = []
            for each, phase, lot in zip(ANNOUNCEMENTS, phases, luck, strict=True):
                period = np.full(office.hosts, each.period)
                times, host = ticks(period, phase, lot < each.share, begin, end)
                in_use = (shifts.arrive[host] <= times) & (times < shifts.leave[host])
                times += rng.uniform(0, JITTER, len(times))
                senders = office.workstations[host[in_use]]
                rows = connect(each.profile, rng, times[in_use], senders, senders)
                pieces.append(_announced(rows, each))
            yield begin, np.concatenate(pieces)


def _announced(rows: Rows, announcement: Announcement) -> Rows:
    rows["dst"] = announcement.group or addresses.broadcast(rows["src"])
    if announcement.group == addresses.MDNS_IPV6_GROUP:
        rows["src"] += addresses.IPV6
    if announcement.own_port:
        rows["src_port"] = rows["dst_port"]
    rows["src_packets"], rows["state"] = announcement.packets, UNANSWERED
    return rows


def missed_handshakes(rng: np.random.Generator, ordinary: Rows) -> Rows:
    """More connections like some of these, of which the sensor first saw the server's data.

    Zeek then takes the server for the originator, and can name no service.
    """
    opened = np.isin(ordinary["profile"], MISSED_PROFILES) & (ordinary["state"] < REJECTED)
    usual = ordinary[opened & (rng.random(len(ordinary)) < MISSED_SHARE)]
    usual["src_port"] = client_ports(rng, len(usual))
    rows: Rows = usual.copy()
    for field in ("", "_port", "_bytes", "_packets"):
        rows[f"src{field}"], rows[f"dst{field}"] = usual[f"dst{field}"], usual[f"src{field}"]
    rows["ts"] = (usual["ts"] + rng.uniform(0.05, 2, len(rows))).round(6)
    rows["state"] = MIDSTREAM
    return rows
