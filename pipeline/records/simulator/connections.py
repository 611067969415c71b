"""The kinds of connection, and how one of each is drawn."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.records.simulator.addresses import IPV6, Addresses, Server, sites
from pipeline.records.simulator.office import Times

NEW_APP_PORT = 7443
SEGMENT = 1400  # bytes of payload in a full packet
BANDWIDTH = 8e6  # bytes a second
LARGEST = 4e9  # bytes

STATES = ("SF", "RSTO", "RSTR", "REJ", "S0", "OTH")
REJECTED, UNANSWERED, MIDSTREAM = (STATES.index(state) for state in ("REJ", "S0", "OTH"))
# The share of each state.
INSIDE = (0.98, 0.012, 0.004, 0.002, 0.002)
INTERNET = (0.9, 0.06, 0.028, 0.003, 0.009)
DATAGRAM = (0.996, 0, 0, 0, 0.004)
FLAWLESS = (1, 0, 0, 0, 0)

Rows = NDArray[Any]  # of ROW
ROW = np.dtype(
    [
        ("ts", "f8"), ("duration", "f8"), ("src", "i4"), ("dst", "i4"), ("src_port", "i4"),
        ("dst_port", "i4"), ("src_bytes", "i8"), ("dst_bytes", "i8"), ("src_packets", "i4"),
        ("dst_packets", "i4"), ("profile", "i4"), ("state", "i4"),
    ]
)  # fmt: skip


class Size(NamedTuple):
    """A least value plus a log-normal one, whose tail grows heavy with `sigma`."""

    least: float
    median: float
    sigma: float

    def draw(self, normal: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.minimum(self.least + self.median * np.exp(self.sigma * normal), LARGEST)


class Profile(NamedTuple):
    proto: str
    port: int
    service: str | None
    peer: Server | None  # None is any outside site
    sent: tuple[float, float, float]  # a Size, in bytes
    received: tuple[float, float, float]
    seconds: tuple[float, float, float]  # before the time that the bytes take
    outcomes: tuple[float, ...]


NOTHING = (0, 0, 0)
# fmt: off
PROFILES = {
    "dns": Profile("udp", 53, "dns", Server.DNS,
        (28, 14, 0.4), (44, 60, 0.7), (0.0004, 0.006, 1.3), DATAGRAM),
    "recursion": Profile("udp", 53, "dns", Server.RESOLVER,
        (39, 14, 0.4), (55, 90, 0.8), (0.008, 0.015, 0.9), DATAGRAM),
    "ntp": Profile("udp", 123, "ntp", Server.DIRECTORY,
        (48, 0, 0), (48, 0, 0), (0.0003, 0.0005, 0.6), DATAGRAM),
    "tls": Profile("tcp", 443, "ssl", None,
        (520, 1200, 1.1), (2800, 14e3, 1.8), (0.05, 1.5, 1.3), INTERNET),
    "http": Profile("tcp", 80, "http", None,
        (180, 200, 0.5), (250, 900, 1.3), (0.02, 0.1, 0.9), INTERNET),
    "upload": Profile("tcp", 443, "ssl", None,
        (20e3, 600e3, 1.5), (3500, 3000, 0.8), (0.3, 3, 0.9), INTERNET),
    "download": Profile("tcp", 443, "ssl", None,
        (700, 900, 0.7), (200e3, 4e6, 1.6), (0.3, 3, 0.9), INTERNET),
    "call": Profile("udp", 3478, None, Server.MEETINGS,
        (1e6, 40e6, 0.9), (1e6, 70e6, 0.9), (120, 1400, 0.6), DATAGRAM),
    "chat": Profile("tcp", 443, "ssl", Server.CHAT,
        (850, 200, 0.5), (3900, 500, 0.9), (0.1, 0.3, 0.6), INTERNET),
    "update": Profile("tcp", 443, "ssl", Server.VENDOR,
        (900, 400, 0.4), (4200, 2500, 2.2), (0.1, 0.5, 0.7), INTERNET),
    "kerberos": Profile("tcp", 88, "krb_tcp", Server.DIRECTORY,
        (300, 1200, 0.25), (200, 1400, 0.2), (0.002, 0.006, 0.6), INSIDE),
    "ldap": Profile("tcp", 389, "ldap_tcp", Server.DIRECTORY,
        (1800, 600, 0.5), (600, 2400, 0.8), (0.005, 0.03, 0.8), INSIDE),
    "smb": Profile("tcp", 445, "smb", Server.FILE,
        (3000, 6000, 1.5), (1500, 50e3, 1.9), (0.1, 2.5, 1.0), INSIDE),
    "intranet": Profile("tcp", 8080, "http", Server.INTRANET,
        (1900, 600, 0.7), (400, 16e3, 1.2), (0.02, 0.4, 1.0), INSIDE),
    "imap": Profile("tcp", 993, "ssl", Server.MAIL,
        (700, 300, 0.5), (3200, 1500, 1.8), (0.05, 0.3, 0.7), INSIDE),
    "submission": Profile("tcp", 587, "smtp", Server.MAIL,
        (1500, 7000, 1.6), (3400, 300, 0.3), (0.1, 0.4, 0.6), INSIDE),
    "snmp": Profile("udp", 161, "snmp", Server.PRINT,
        (42, 35, 0.3), (48, 60, 0.4), (0.001, 0.004, 0.6), DATAGRAM),
    "ipp": Profile("tcp", 631, "http", Server.PRINT,
        (4000, 180e3, 1.2), (300, 400, 0.4), (0.3, 1.5, 0.7), INSIDE),
    "ping": Profile("icmp", 0, None, Server.INTRANET,
        (224, 0, 0), (224, 0, 0), (3, 0.004, 0.4), FLAWLESS),
    "ssh": Profile("tcp", 22, "ssh", Server.INTRANET,
        (2400, 4000, 1.4), (2600, 14e3, 1.9), (0.4, 25, 1.9), INSIDE),
    "backup": Profile("tcp", 873, None, Server.BACKUP,
        (1e6, 120e6, 1.2), (5000, 90e3, 0.8), (5, 60, 0.7), INSIDE),
    "visit": Profile("tcp", 443, "ssl", Server.WEB,
        (520, 700, 0.7), (3000, 30e3, 1.4), (0.05, 1.8, 1.2), INTERNET),
    "redirect": Profile("tcp", 80, "http", Server.WEB,
        (70, 250, 0.6), (370, 30, 0.3), (0.02, 0.15, 1.0), INTERNET),
    "mail in": Profile("tcp", 25, "smtp", Server.MAIL,
        (1500, 18e3, 1.5), (3400, 300, 0.3), (0.2, 0.8, 0.7), INTERNET),
    "mail out": Profile("tcp", 25, "smtp", None,
        (1500, 8000, 1.6), (3400, 900, 0.5), (0.2, 0.9, 0.7), INTERNET),
    "new-app": Profile("tcp", NEW_APP_PORT, "ssl", Server.APP,
        (9000, 25e3, 0.6), (600, 1200, 0.6), (0.5, 6, 0.7), INSIDE),
    "probe": Profile("tcp", 0, None, None,
        NOTHING, NOTHING, (0.0003, 0.001, 0.6), (0, 0.03, 0, 0.32, 0.65)),
    "syn": Profile("tcp", 443, None, None,
        NOTHING, NOTHING, (0.01, 0.02, 0.6), (0, 0.02, 0, 0.03, 0.95)),
    "guess": Profile("tcp", 22, "ssh", Server.INTRANET,
        (1300, 250, 0.2), (2100, 200, 0.2), (1.5, 1.5, 0.4), (0.9, 0.03, 0.05, 0.02, 0)),
    "beacon": Profile("tcp", 443, "ssl", None,
        (750, 150, 0.3), (3600, 300, 0.4), (0.1, 0.25, 0.5), INTERNET),
    "theft": Profile("tcp", 443, "ssl", None,
        (100e6, 300e6, 0.5), (4000, 6000, 0.5), (20, 60, 0.5), FLAWLESS),
    "piece": Profile("tcp", 443, "ssl", None,
        (2e6, 4e6, 0.4), (4000, 1500, 0.4), (2, 6, 0.5), FLAWLESS),
    "tunnel": Profile("tcp", 443, "ssl", None,
        (900, 300, 0.3), (3600, 300, 0.4), NOTHING, FLAWLESS),
    "spray": Profile("tcp", 993, "ssl", Server.MAIL,
        (620, 60, 0.2), (3300, 60, 0.2), (2, 0.6, 0.4), (0.8, 0.15, 0.05, 0, 0)),
    "admin share": Profile("tcp", 445, "smb", None,
        (6000, 90e3, 0.8), (3000, 4000, 0.6), (0.5, 6, 0.7), FLAWLESS),
    "winrm": Profile("tcp", 5985, "http", None,
        (8000, 30e3, 0.9), (4000, 25e3, 1.1), (2, 40, 1.0), FLAWLESS),
    "rdp": Profile("tcp", 3389, "ssl", None,
        (30e3, 200e3, 0.8), (200e3, 2e6, 0.9), (60, 500, 0.7), FLAWLESS),
    "shell": Profile("tcp", 22, "ssh", None,
        (2400, 9000, 1.0), (2600, 30e3, 1.3), (10, 120, 1.0), FLAWLESS),
    "new server": Profile("tcp", 8443, "ssl", Server.NEW,
        (1200, 2500, 0.9), (3500, 30e3, 1.3), (0.05, 1.2, 1.0), INSIDE),
    "cloud": Profile("tcp", 443, "ssl", Server.CLOUD,
        (1100, 150, 0.4), (4300, 400, 0.8), (0.1, 0.2, 0.5), INTERNET),
    "proxy": Profile("tcp", 3128, "http", Server.PROXY,
        (180, 60, 0.3), (3400, 200, 0.2), (0.01, 0.05, 1.5), FLAWLESS),  # an error page
    "dns over tls": Profile("tcp", 853, "ssl", Server.TLS_RESOLVER,
        (650, 150, 0.5), (3600, 500, 0.5), (0.04, 0.05, 0.8), INTERNET),
    "ssdp": Profile("udp", 1900, None, None,
        (680, 20, 0.2), NOTHING, (3, 0.003, 0.5), FLAWLESS),
    "mdns": Profile("udp", 5353, "dns", None,
        (120, 60, 0.6), NOTHING, (3, 0.01, 0.5), FLAWLESS),
    "netbios": Profile("udp", 138, None, None,
        (201, 0, 0), NOTHING, NOTHING, FLAWLESS),
}
# fmt: on
NUMBERS = {name: number for number, name in enumerate(PROFILES)}  # as in a row's `profile`


def connect(
    name: str, rng: np.random.Generator, ts: Times, src: Addresses, dst: Addresses | None = None
) -> Rows:
    """Draw a connection of one profile for each start, to its usual peer unless `dst` is given."""
    profile = PROFILES[name]
    if dst is None:
        dst = sites(rng, src) if profile.peer is None else np.full(len(ts), profile.peer)
    rows = unaddressed(profile, rng, ts)
    rows["src"], rows["dst"], rows["profile"] = src, dst + src // IPV6 * IPV6, NUMBERS[name]
    return rows


def unaddressed(profile: Profile, rng: np.random.Generator, ts: Times) -> Rows:
    """Draw the outcome, sizes and ports of a connection for each start."""
    count = len(ts)
    state = np.searchsorted(np.cumsum(profile.outcomes[:-1]), rng.random(count), side="right")
    opened, unanswered = state < REJECTED, state == UNANSWERED

    # A connection that is large one way tends to be large the other way, and long.
    normal = 0.6 * rng.standard_normal(count) + 0.8 * rng.standard_normal((3, count))
    sent = (Size(*profile.sent).draw(normal[0]) * opened).astype(np.int64)
    received = (Size(*profile.received).draw(normal[1]) * opened).astype(np.int64)
    seconds = Size(*profile.seconds).draw(normal[2]) + (sent + received) / BANDWIDTH
    refusal = rng.uniform(0.0002, 0.03, count)

    out, back = -(-sent // SEGMENT), -(-received // SEGMENT)
    if profile.proto == "tcp":
        # Handshake, close and short segments, and an acknowledgement for every second packet.
        control = np.where(sent > 0, rng.integers(3, 8, count), 1)
        out, back = out + back // 2 + control + 1, back + out // 2 + control
    elif profile.proto == "icmp":
        out, back = sent // 56, received // 56

    rows = np.zeros(count, ROW)
    rows["ts"] = ts.round(6)  # as logged, so that a log sorts exactly as the batches do
    rows["duration"] = np.where(opened, seconds, refusal * ~unanswered).round(6)
    rows["src_port"] = 8 if profile.proto == "icmp" else client_ports(rng, count)
    rows["dst_port"] = profile.port
    rows["src_bytes"], rows["dst_bytes"] = sent, received
    rows["src_packets"] = np.where(opened, out, 1)
    rows["dst_packets"] = np.where(opened, back, ~unanswered)
    rows["state"] = state
    return rows


def client_ports(rng: np.random.Generator, count: int) -> NDArray[np.int64]:
    return rng.integers(32768, 61000, count)  # Linux's range


def ends(rows: Rows) -> Times:
    return np.asarray(rows["ts"] + rows["duration"])
