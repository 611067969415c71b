"""Scales number the values of a column, so that each value that a rule names is a span of numbers.

A scale is made from the values that all rules name. Whatever lies between two neighbouring ends of
those gets one number. So a network, a domain and a range of ports are all tested in the same way.
"""

import socket
from bisect import bisect_right
from collections.abc import Collection
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_network
from typing import Protocol, TypeVar

import numpy as np
import polars as pl

from pipeline.arrays import Integers
from pipeline.records.networks import ipv4_numbers

End = TypeVar("End", int, str)
Span = tuple[int, int]  # the first number, and the one after the last
FIRST_IPV6 = 1 << 32  # IPv6 addresses are counted on from the last IPv4 address


class Scale(Protocol):
    spans: dict[str, Span]  # by the value as a rule spells it

    def numbers(self, column: pl.Series) -> Integers:
        """A null gets 0, which no span holds."""


class TextScale:
    """Each text matches only itself."""

    def __init__(self, texts: Collection[str]) -> None:
        self.spans = {text: (number, number + 1) for number, text in enumerate(texts, 1)}
        self._known = pl.Enum(list(texts))

    def numbers(self, column: pl.Series) -> Integers:
        places = column.cast(pl.String).cast(self._known, strict=False).to_physical()
        return (places.cast(pl.Int64) + 1).fill_null(0).to_numpy()


class PortScale:
    def __init__(self, ranges: Collection[str]) -> None:
        ends = {text: text.split("-") for text in ranges}
        self._ends, self.spans = _numbered(
            {text: (int(ports[0]), int(ports[-1]) + 1) for text, ports in ends.items()}
        )

    def numbers(self, column: pl.Series) -> Integers:
        return np.searchsorted(self._ends, column.cast(pl.Int64).fill_null(-1), side="right")


class NetworkScale:
    def __init__(self, cidrs: Collection[str]) -> None:
        networks = {cidr: ip_network(cidr) for cidr in cidrs}
        firsts = {cidr: _counted(network.network_address) for cidr, network in networks.items()}
        self._ends, self.spans = _numbered(
            {cidr: (first, first + networks[cidr].num_addresses) for cidr, first in firsts.items()}
        )
        self._ipv4_ends = np.array([end for end in self._ends if end < FIRST_IPV6], np.int64)

    def numbers(self, column: pl.Series) -> Integers:
        addresses = ipv4_numbers(column)
        numbers = np.searchsorted(self._ipv4_ends, addresses, side="right")
        if self._ends[-1] > FIRST_IPV6 and len(others := np.flatnonzero(addresses < 0)):
            texts = column.gather(others).fill_null("")
            known = {text: self._ipv6_number(text) for text in texts.unique()}
            numbers[others] = texts.replace_strict(known, return_dtype=pl.Int64)
        return numbers

    def _ipv6_number(self, address: str) -> int:
        with suppress(OSError, ValueError):
            packed = socket.inet_pton(socket.AF_INET6, address)
            return bisect_right(self._ends, FIRST_IPV6 + int.from_bytes(packed))
        return 0


class DomainScale:
    """Spelled from the last label to the first, all names under a domain sort next to it."""

    def __init__(self, domains: Collection[str]) -> None:
        starts = dict(zip(domains, _backwards(pl.Series(list(domains))), strict=True))
        # "/" is the character after ".", with which each start ends.
        ends, self.spans = _numbered({d: (start, f"{start[:-1]}/") for d, start in starts.items()})
        self._ends = pl.Series(ends)

    def numbers(self, column: pl.Series) -> Integers:
        if (names := column.drop_nulls().unique()).is_empty():
            return np.zeros(len(column), np.int64)
        numbers = self._ends.search_sorted(_backwards(names), side="right")
        return column.replace_strict(names, numbers, default=0, return_dtype=pl.Int64).to_numpy()


def _backwards(names: pl.Series) -> pl.Series:
    return names.str.split(".").list.reverse().list.join(".") + "."


def _counted(address: IPv4Address | IPv6Address) -> int:
    return int(address) + FIRST_IPV6 * (address.version == 6)


def _numbered(ranges: dict[str, tuple[End, End]]) -> tuple[list[End], dict[str, Span]]:
    """The ends in order, and each range as a span. A value's number counts the ends up to it."""
    ends = sorted({end for both in ranges.values() for end in both})
    numbers = {end: number for number, end in enumerate(ends, 1)}
    return ends, {text: (numbers[first], numbers[stop]) for text, (first, stop) in ranges.items()}
