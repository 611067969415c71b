"""Who is on the network. An address is an index into `table()` until a batch is finished."""

from enum import IntEnum, auto
from functools import cache

import numpy as np
import polars as pl
from numpy.typing import NDArray

Addresses = NDArray[np.int64]

# The first 2**16 indexes are 10.0.0.0/16, the next 2**17 are 198.18.0.0/15, which is reserved for
# benchmarks. Adding IPV6 to an index gives the same machine's other address.
WORKSTATIONS = 256
OUTSIDE = 2**16
OUTSIDERS = 2**17
IPV6 = OUTSIDE + OUTSIDERS
# Multicast groups come after all the machines.
GROUPS = ("239.255.255.250", "224.0.0.251", "ff02::fb")
SSDP_GROUP, MDNS_GROUP, MDNS_IPV6_GROUP = range(2 * IPV6, 2 * IPV6 + len(GROUPS))
MAX_HOSTS = 50_000
SUBNET = 250  # workstations in each /24

FAVOURITE_SHARE = 0.3
FAVOURITES = 12


class Server(IntEnum):
    """Peers that are the same for everyone."""

    DNS = 10
    DIRECTORY = auto()
    FILE = auto()
    MAIL = auto()
    INTRANET = auto()
    PRINT = auto()
    BACKUP = auto()
    WEB = auto()
    APP = auto()
    NEW = auto()
    PROXY = auto()
    RESOLVER = OUTSIDE + 10
    VENDOR = auto()
    CHAT = auto()
    MEETINGS = auto()
    CLOUD = auto()
    TLS_RESOLVER = auto()


def workstation(host: Addresses) -> Addresses:
    return WORKSTATIONS + host // SUBNET * 256 + host % SUBNET + 2


def broadcast(machines: Addresses) -> Addresses:
    """The broadcast address of each machine's /24."""
    return machines | 255


def is_inside(addresses: Addresses) -> NDArray[np.bool_]:
    return (addresses % IPV6 < OUTSIDE) & (addresses < 2 * IPV6)


def text(address: int) -> str:
    return str(table()[int(address)])


def sites(rng: np.random.Generator, clients: Addresses) -> Addresses:
    """An outside peer for each client: one of its own favourites, or else by Zipf's law."""
    rank = (OUTSIDERS ** rng.random(len(clients))).astype(np.int64)
    favourite = clients % IPV6 * FAVOURITES + rng.integers(FAVOURITES, size=len(clients))
    return _outsider(np.where(rng.random(len(clients)) < FAVOURITE_SHARE, favourite, rank))


def strangers(rng: np.random.Generator, count: int) -> Addresses:
    """Outside peers from the long tail."""
    return _outsider(rng.integers(OUTSIDERS, size=count))


def _outsider(rank: Addresses) -> Addresses:
    return OUTSIDE + rank * 40_503 % OUTSIDERS  # any odd factor scatters ranks without collisions


@cache
def table() -> pl.Series:
    return pl.Series(
        [f"10.0.{n >> 8}.{n & 255}" for n in range(OUTSIDE)]
        + [f"198.{18 + (n >> 16)}.{n >> 8 & 255}.{n & 255}" for n in range(OUTSIDERS)]
        + [f"fd00::{1 + (n >> 8):x}:{n & 255:x}" for n in range(OUTSIDE)]
        + [f"2001:db8:{1 + (n >> 8):x}::{1 + (n & 255):x}" for n in range(OUTSIDERS)]
        + list(GROUPS)
    )
