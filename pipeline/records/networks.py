"""Whether addresses lie in a set of networks."""

import ipaddress
import socket
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pipeline.arrays import Integers
from pipeline.compiled import compiled
from pipeline.errors import RarepathError
from pipeline.keys import text_bytes

PRIVATE_NETWORKS = (
    "10.0.0.0/8",
    "172.16.0.0/12",
    "192.168.0.0/16",
    "100.64.0.0/10",  # carrier-grade NAT
    "169.254.0.0/16",  # link-local
    "127.0.0.0/8",
    "fc00::/7",
    "fe80::/10",
    "::1/128",
)

# An address sorts as its IP version, then its bytes.
_KEY = np.dtype("S17")
FEW_NETWORKS = 16


class Networks:
    """A set of IPv4 and IPv6 networks. It remembers no address."""

    def __init__(self, cidrs: Sequence[str]) -> None:
        try:
            networks = [ipaddress.ip_network(cidr.strip(), strict=False) for cidr in cidrs]
        except ValueError as error:
            raise RarepathError(f"{error}; write it like 10.0.0.0/8 or 2001:db8::/32") from None
        self._firsts = np.sort(np.array([_key(str(net[0])) for net in networks], _KEY))
        self._lasts = np.sort(np.array([_key(str(net[-1])) for net in networks], _KEY))
        spans = [(int(net[0]), int(net[-1])) for net in networks if net.version == 4]
        self._first_numbers, self._last_numbers = np.sort(np.array(spans, int).reshape(-1, 2).T)

    def contains(self, addresses: pl.Series) -> NDArray[np.bool_]:
        """For each address, whether it is in one of the networks. What is no address is not."""
        numbers = ipv4_numbers(addresses)
        inside = _within(numbers, self._first_numbers, self._last_numbers)
        if len(others := np.flatnonzero(numbers < 0)):
            inside[others] = self._contains_any_kind(addresses[others].to_list())
        return inside

    def _contains_any_kind(self, addresses: list[str | None]) -> list[bool]:
        distinct = list(set(addresses))
        keys = np.array([_key(address or "") for address in distinct], _KEY)
        inside = dict(zip(distinct, _within(keys, self._firsts, self._lasts).tolist(), strict=True))
        return list(map(inside.__getitem__, addresses))


@lru_cache(maxsize=4)
def home_networks(home_net: tuple[str, ...]) -> Networks:
    """The networks that the user has set, or else the private ones."""
    return Networks(home_net or PRIVATE_NETWORKS)


def ipv4_numbers(addresses: pl.Series) -> Integers:
    """Each IPv4 address as a number, and -1 for anything else."""
    return _dotted(*text_bytes(addresses))


@compiled
def _dotted(joined: NDArray[np.uint8], lengths: Integers) -> Integers:
    numbers, end = np.full(len(lengths), -1), 0
    for text in range(len(lengths)):
        end += lengths[text]
        number, octet, digits, dots, sound = 0, 0, 0, 0, True
        for position in range(end - lengths[text], end):
            digit = np.int64(joined[position]) - ord("0")
            if joined[position] == ord(".") and digits:
                number, octet, digits, dots = number * 256 + octet, 0, 0, dots + 1
            elif 0 <= digit <= 9 and (octet or not digits) and octet * 10 + digit < 256:
                octet, digits = octet * 10 + int(digit), digits + 1
            else:
                sound = False
                break
        if sound and digits and dots == 3:
            numbers[text] = number * 256 + octet
    return numbers


def _within(values: NDArray[Any], firsts: NDArray[Any], lasts: NDArray[Any]) -> NDArray[np.bool_]:
    """Whether each value lies in a span. A few spans are quicker to try than to search."""
    if len(firsts) > FEW_NETWORKS:
        return np.searchsorted(firsts, values, "right") > np.searchsorted(lasts, values, "left")
    return np.asarray(((firsts[:, None] <= values) & (values <= lasts[:, None])).any(axis=0))


def _key(address: str) -> bytes:
    try:
        if ":" in address:
            return b"6" + socket.inet_pton(socket.AF_INET6, address)
        return b"4" + socket.inet_pton(socket.AF_INET, address)
    except (OSError, ValueError):
        return b""
