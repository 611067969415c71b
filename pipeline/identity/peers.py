"""What is known of an outside peer. It comes from lists on disk, and never from the network."""

import socket
import tomllib
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from enum import StrEnum
from functools import cache, lru_cache
from importlib.resources import files
from itertools import count
from pathlib import Path
from typing import NamedTuple

import maxminddb
import numpy as np
import polars as pl
from numpy.typing import NDArray

from pipeline.arrays import Integers
from pipeline.errors import RarepathError
from pipeline.identity.domains import is_dynamic, is_rented
from pipeline.identity.lists import listed
from pipeline.lookup import distinct_texts
from pipeline.records.networks import ipv4_numbers
from pipeline.settings import Settings

# Where the databases of MaxMind, DB-IP and IPinfo keep an owner's name and its number.
_OWNER_FIELDS = ("autonomous_system_organization", "as_name", "organization", "isp", "name")
_NUMBER_FIELDS = ("autonomous_system_number", "asn")


class Standing(StrEnum):
    UNKNOWN = "unknown"
    POPULAR = "popular"  # a domain that much of the world uses
    PROVIDER = "provider"  # a large provider's own range, which cannot be rented
    CLOUD = "cloud"  # a range of a cloud or a CDN, which anyone can rent
    RENTABLE = "rentable"  # a name that anyone can rent: a tenant, a tunnel, a page, dynamic DNS
    SCANNER = "scanner"  # a research scanner


STANDING_CODES = {standing: code for code, standing in enumerate(Standing)}


class PeerSettings(Settings):
    table = "peers"

    mmdb: Path | None = None


def standing_of(name: str | None, address: str | None) -> Standing:
    """`name` is the `domain` of a flow. A name decides, whatever address it is served from."""
    return _known(name, address).standing


def standing_codes(peers: pl.Series) -> NDArray[np.uint8]:
    """The code in STANDING_CODES of each name or address."""
    numbers, (starts, codes) = ipv4_numbers(peers), _ipv4_ranges()
    found = codes.take(np.searchsorted(starts, numbers, "right") - 1)
    if len(others := np.flatnonzero(numbers < 0)):
        distinct, places = distinct_texts(peers[others])
        found[others] = np.fromiter(map(_code_of, distinct), np.uint8).take(places)
    return found


def describe_peer(name: str | None, address: str | None) -> str | None:
    """A few words that can follow "which is", such as "in Microsoft's own range"."""
    return _known(name, address).description


def owner_of(address: str | None) -> str | None:
    """The owner by the user's MMDB file, such as "Example Hosting (AS64500)"."""
    try:
        record = database.get(address) if address and (database := owners()) else None
    except (ValueError, maxminddb.InvalidDatabaseError):  # such as IPv6, in a file for IPv4
        return None
    if not isinstance(record, dict):
        return None
    owner, number = (
        next((str(record[field]) for field in fields if record.get(field)), None)
        for fields in (_OWNER_FIELDS, _NUMBER_FIELDS)
    )
    system = number and f"AS{number.removeprefix('AS')}"
    return f"{owner} ({system})" if owner and system else owner or system


@cache
def owners() -> maxminddb.Reader | None:
    """The MMDB file that the settings name. Call it early, so that a wrong path ends no run."""
    if (path := PeerSettings.load().mmdb) is None:
        return None
    try:
        # A copy in memory is safe from an update that overwrites the file.
        return maxminddb.open_database(path, maxminddb.MODE_MEMORY)
    except (OSError, ValueError, maxminddb.InvalidDatabaseError) as error:
        raise RarepathError(f"cannot read the setting mmdb, {path}: {error}") from None


class _Known(NamedTuple):
    standing: Standing
    description: str | None = None


_UNKNOWN = _Known(Standing.UNKNOWN)


@lru_cache(maxsize=65_536)
def _code_of(peer: str | None) -> int:
    return STANDING_CODES[standing_of(peer, None)]


def _known(name: str | None, address: str | None) -> _Known:
    # A web proxy may have been asked for an address, which then stands in the name's place.
    number = _number(name or address or "")
    if number is None:
        return _by_name(name) if name else _UNKNOWN
    starts, known = _ranges()
    return known[bisect_right(starts, number) - 1]


def _by_name(name: str) -> _Known:
    if is_dynamic(name):  # malware alone can make such a name popular
        return _Known(Standing.RENTABLE, "a dynamic DNS name, which anyone can get")
    if name in _popular():
        return _Known(Standing.POPULAR, "a popular domain")
    if is_rented(name):
        return _Known(Standing.RENTABLE, "a name that anyone can rent")
    return _UNKNOWN


@cache
def _popular() -> frozenset[str]:
    """Tranco ranks sites. Cisco ranks lookups, so it also has what software calls by itself."""
    return frozenset((*listed("tranco10k"), *listed("cisco_top20k")))


@cache
def _ranges() -> tuple[list[int], list[_Known]]:
    """All addresses, cut into stretches: where each begins, and what is known of it."""
    table = tomllib.loads(files(__package__).joinpath("ranges.toml").read_text("utf-8"))
    spans = []
    for entry in table["ranges"]:
        cidrs = [cidr for name in entry.get("lists", ()) for cidr in listed(name)]
        known = _Known(Standing(entry["standing"]), entry["description"])
        spans += [(*span, known) for span in _spans(cidrs + entry.get("networks", []))]
    starts = sorted({0, *(bound for first, end, _ in spans for bound in (first, end))})
    places, stretches = dict(zip(starts, count())), [_UNKNOWN] * len(starts)
    for first, end, known in reversed(spans):  # so that the first entry with an address decides
        stretches[places[first] : places[end]] = [known] * (places[end] - places[first])
    return starts, stretches


@cache
def _ipv4_ranges() -> tuple[Integers, NDArray[np.uint8]]:
    """The stretches that hold IPv4 addresses, as arrays of their starts and their codes."""
    (starts, known), zero = _ranges(), _number("0.0.0.0") or 0
    held = slice(bisect_right(starts, zero) - 1, bisect_right(starts, zero + 2**32))
    codes = np.array([STANDING_CODES[each.standing] for each in known[held]], np.uint8)
    return np.array([max(start - zero, -1) for start in starts[held]]), codes


def _spans(cidrs: Iterable[str]) -> Iterator[tuple[int, int]]:
    """The first address of each network, and the one after its last."""
    for cidr in cidrs:
        address, _, prefix = cidr.partition("/")
        if (number := _number(address)) is not None:
            spare = (128 if ":" in address else 32) - int(prefix) if prefix else 0
            yield (first := number >> spare << spare), first + (1 << spare)


def _number(address: str) -> int | None:
    """An address as an integer. IPv4 is mapped into IPv6."""
    try:
        mapped = address if ":" in address else f"::ffff:{address}"
        return int.from_bytes(socket.inet_pton(socket.AF_INET6, mapped))
    except (OSError, ValueError):
        return None
