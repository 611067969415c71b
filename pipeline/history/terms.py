"""What a user searches for: addresses, networks, domains, devices and ports, within a period."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

import polars as pl

from pipeline.errors import RarepathError
from pipeline.history.spelling import spelled

_PORT = re.compile(r"(?:(tcp|udp|sctp)/|port:|:)?([0-9]{1,5})(?:/(tcp|udp|sctp))?")
_MAC = re.compile(r"[0-9a-f]{2}(?:[:-][0-9a-f]{2}){5}")
_LIKE_AN_ADDRESS = re.compile(r"[0-9.*]+(?:/[0-9]*)?")


class Period(NamedTuple):
    """Two times, in seconds since the epoch. None leaves that end open."""

    since: float | None = None
    until: float | None = None

    def holds(self, last: pl.Expr | None = None) -> pl.Expr:
        """Whether a row went on at some time within the period."""
        since = self.since is None or (pl.col("last") if last is None else last) >= self.since
        return pl.lit(True) & since & (self.until is None or pl.col("first") < self.until)


ALL_TIME = Period()


@dataclass(frozen=True)
class Terms:
    """Traffic is found if it concerns any of the names, on any of the ports."""

    names: tuple[str, ...] = ()  # addresses, networks, domains and devices, as records spell them
    ports: tuple[str, ...] = ()  # such as tcp/443 or icmp

    @classmethod
    def parse(cls, texts: Iterable[str]) -> Self:
        names, ports = [], []
        for text in (text.strip().lower() for text in texts):
            if text == "icmp":
                ports.append(text)
            elif (port := _PORT.fullmatch(text)) and int(port[2]) < 2**16:
                given = port[1] or port[3]
                ports += [
                    f"{each}/{int(port[2])}" for each in ([given] if given else ["tcp", "udp"])
                ]
            else:
                names.append(name_of(text))
        return cls(tuple(names), tuple(ports))


def name_of(text: str) -> str:
    """An address, a network, a domain or a device's name, as records spell it."""
    text = text.strip().lower()
    if _MAC.fullmatch(text):
        return text.replace("-", ":")
    if value := spelled(pl.Series([text])).item():
        return str(value)
    if not text or _LIKE_AN_ADDRESS.fullmatch(text):
        raise RarepathError(
            f"cannot read {text!a}; give an address, a network such as 10.1.0.0/16, a domain, "
            "a device's name, or a port such as 443 or tcp/443"
        )
    return text.removesuffix(".")  # a device may have any name, and a lookup may ask for any
