"""A rule of the allow-list, and how each of its conditions is spelled."""

import hashlib
import operator
import re
from collections.abc import Callable
from functools import cache, cached_property
from ipaddress import ip_network
from typing import Annotated, Any, Self

import polars as pl
from pydantic import (
    AwareDatetime,
    BaseModel,
    BeforeValidator,
    Field,
    PlainSerializer,
    ValidationInfo,
    model_validator,
)

from pipeline.alerts.matching.conditions import Pattern
from pipeline.identity.domains import checked_domain
from pipeline.kinds import KIND_NAMES
from pipeline.records.fields import PROTOCOL_NUMBERS, protocol

DIRECTIONS = ("inbound", "outbound", "internal", "external", "multicast")
LAST_PORT = 65_535


def _network(text: str) -> str:
    # Strict, since 10.0.0.5/8 may be a slip that would allow sixteen million addresses.
    return str(ip_network(text))


def _host(text: str) -> str:
    """A MAC may be written with dashes, or with dots as switches print it."""
    digits = re.sub("[:.-]", "", name := text.lower())
    if re.fullmatch(r"(..[:-]){5}..|(....\.){2}....", name) and re.fullmatch(
        "[0-9a-f]{12}", digits
    ):
        return bytes.fromhex(digits).hex(":")
    return name


def _ports(text: str) -> str:
    text = text.removesuffix(".0")  # as a data frame may write a whole number
    ports = list(map(int, text.split("-"))) if re.fullmatch(r"\d{1,5}(-\d{1,5})?", text) else []
    if not ports or not ports[0] <= ports[-1] <= LAST_PORT:
        raise ValueError(f"give a port up to {LAST_PORT}, or a range such as 8801-8810")
    return "-".join(map(str, dict.fromkeys(ports)))


@cache
def _protocol(text: str) -> str:
    known: str = pl.select(protocol(pl.lit(text))).item() or ""
    if known not in PROTOCOL_NUMBERS and known not in map(str, range(256)):
        raise ValueError(f"give a protocol's number, or one of {', '.join(PROTOCOL_NUMBERS)}")
    return known


def _one_of(choices: tuple[str, ...]) -> Callable[[str], str]:
    def checked(text: str) -> str:
        if text not in choices:
            raise ValueError(f"choose from {', '.join(choices)}")
        return text

    return checked


def _any_of(canonical: Callable[[str], str]) -> BeforeValidator:
    """A condition takes one value or a list of them, and a text may hold several with commas."""

    def values(given: Any, info: ValidationInfo) -> tuple[str, ...]:
        items = given if isinstance(given, list | tuple) else [] if given is None else [given]
        texts = [text.strip() for item in items for text in str(item).split(",")]
        # An empty variable in a script would otherwise drop the condition, and widen the rule.
        if "" in texts or (given == [] and info.mode == "json"):
            raise ValueError("a value is empty")
        return tuple(sorted(set(map(canonical, texts))))

    return BeforeValidator(values)


def _stored(values: tuple[str | int, ...]) -> Any:
    return values[0] if len(values) == 1 else values


def _stored_ports(ranges: tuple[str, ...]) -> Any:
    return _stored(tuple(each if "-" in each else int(each) for each in ranges))


Values = Annotated[tuple[str, ...], Field(exclude_if=operator.not_), PlainSerializer(_stored)]


class Rule(BaseModel, frozen=True, extra="forbid"):
    """Allows the flows that meet all of its conditions. Any of a condition's values meets it."""

    # The order of the conditions is part of a rule's id.
    network: Annotated[Values, _any_of(_network)] = ()  # at either end
    source: Annotated[Values, _any_of(_network)] = ()
    destination: Annotated[Values, _any_of(_network)] = ()
    domain: Annotated[Values, _any_of(checked_domain)] = ()  # as a server name or a DNS query
    port: Annotated[Values, _any_of(_ports), PlainSerializer(_stored_ports)] = ()
    protocol: Annotated[Values, _any_of(_protocol)] = ()
    direction: Annotated[Values, _any_of(_one_of(DIRECTIONS))] = ()
    host: Annotated[Values, _any_of(_host)] = ()  # a device's name, MAC or id
    zone: Annotated[Values, _any_of(str)] = ()  # at either end
    kind: Annotated[Values, _any_of(_one_of(KIND_NAMES))] = ()
    reason: str = Field(min_length=1)
    author: str | None = None
    expires: AwareDatetime | None = None  # in event time

    @model_validator(mode="after")
    def _has_a_condition(self) -> Self:
        if not self.conditions:
            raise ValueError("a rule needs a network, a host, a domain or another condition")
        return self

    @cached_property
    def conditions(self) -> dict[str, tuple[str, ...]]:
        return {name: each for name, each in vars(self).items() if isinstance(each, tuple) and each}

    @cached_property
    def id(self) -> str:
        return hashlib.sha256(str(self).encode()).hexdigest()[:8]

    def pattern(self) -> Pattern:
        until = self.expires.timestamp() if self.expires else float("inf")
        return Pattern(self.id, self.conditions, until)

    def __str__(self) -> str:
        return ", ".join(f"{name} {' or '.join(each)}" for name, each in self.conditions.items())
