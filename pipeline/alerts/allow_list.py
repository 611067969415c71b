"""The allow-list: rules and feedback as immutable data, and the records that they match."""

import hashlib
from collections import Counter
from collections.abc import Callable, Mapping
from functools import cached_property
from ipaddress import ip_network
from typing import Literal, NamedTuple, Protocol, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import (
    AwareDatetime,
    BaseModel,
    Field,
    ValidationError,
    field_validator,
    model_validator,
)

from pipeline.alerts.feedback import Feedback, Verdict
from pipeline.alerts.kinds import KIND_NAMES, record_kinds
from pipeline.errors import RarepathError
from pipeline.identity.domains import checked_domain
from pipeline.records.fields import PROTOCOL_NUMBERS, protocol
from pipeline.records.kinds import kind_of_batch
from pipeline.records.networks import Networks
from pipeline.words import visible

ENDS = {"network": ("src_ip", "dst_ip"), "source": ("src_ip",), "destination": ("dst_ip",)}


class Rule(BaseModel, frozen=True, extra="forbid"):
    """Allows the flows that meet all of its conditions."""

    network: str | None = None  # at either end
    source: str | None = None
    destination: str | None = None
    domain: str | None = None  # the server's name or a DNS query, or any name under it
    port: int | None = Field(None, ge=0, le=65_535)  # the destination's
    protocol: str | None = None
    direction: Literal["inbound", "outbound", "internal", "external", "multicast"] | None = None
    reason: str = Field(min_length=1)
    expires: AwareDatetime | None = None  # in event time

    @field_validator(*ENDS)
    @classmethod
    def _canonical_network(cls, network: str | None) -> str | None:
        # Strict, since 10.0.0.5/8 may be a slip that would allow sixteen million addresses.
        return None if network is None else str(ip_network(network.strip()))

    @field_validator("domain")
    @classmethod
    def _canonical_domain(cls, name: str | None) -> str | None:
        return None if name is None else checked_domain(name)

    @field_validator("protocol")
    @classmethod
    def _canonical_protocol(cls, name: str | None) -> str | None:
        if name is None:
            return None
        known: str = pl.select(protocol(pl.lit(name.strip()))).item() or ""
        if known not in PROTOCOL_NUMBERS and known not in map(str, range(256)):
            raise ValueError(f"give a protocol's number, or one of {', '.join(PROTOCOL_NUMBERS)}")
        return known

    @model_validator(mode="after")
    def _has_a_condition(self) -> Self:
        if not self.conditions:
            raise ValueError("a rule needs a network, a domain, a port, a protocol or a direction")
        return self

    @cached_property
    def conditions(self) -> dict[str, str | int]:
        return self.model_dump(exclude={"reason", "expires"}, exclude_none=True)

    @cached_property
    def id(self) -> str:
        return hashlib.sha256(str(self).encode()).hexdigest()[:8]

    def matches(self, addresses: pl.Series) -> pl.Expr:
        """`addresses` holds all of the batch's that may be in this rule's networks."""
        tests = [
            pl.any_horizontal(
                pl.col(ends).is_in(addresses.filter(networks.contains(addresses)).implode())
            )
            for ends, networks in self._networks.items()
        ]
        if self.domain:
            # Any flow can hold a query, which must not excuse what else that flow does.
            name = pl.when(pl.col("cause") == "dns_tunnel").then("query").otherwise("server_name")
            tests.append((pl.lit(".") + name).str.ends_with(f".{self.domain}"))
        if self.port is not None:
            tests += [pl.col("dst_port") == self.port, pl.col("proto").ne_missing("icmp")]
        if self.protocol:
            tests.append(pl.col("proto") == self.protocol)
        if self.direction:
            tests.append(pl.col("direction") == self.direction)
        if self.expires:
            tests.append(pl.col("ts") < self.expires.timestamp())
        return pl.all_horizontal(tests)

    @cached_property
    def _networks(self) -> dict[tuple[str, ...], Networks]:
        return {ENDS[n]: Networks([str(v)]) for n, v in self.conditions.items() if n in ENDS}

    def __str__(self) -> str:
        return ", ".join(f"{name} {value}" for name, value in self.conditions.items())


class Allowed(NamedTuple):
    allowed: NDArray[np.bool_]
    hits: Counter[str]  # records, by the id of each rule or feedback that matched them


class AllowList(BaseModel, frozen=True, extra="forbid"):
    rules: tuple[Rule, ...] = ()
    feedback: tuple[Feedback, ...] = ()

    @classmethod
    def from_json(cls, text: str | bytes, origin: str) -> Self:
        try:
            return cls.model_validate_json(text)
        except ValidationError as error:
            raise RarepathError(f"{origin} is no valid allow-list: {faults(error)}") from None

    def to_json(self) -> str:
        return self.model_dump_json(indent=2, exclude_none=True) + "\n"

    def adding(self, entry: Rule | Feedback) -> "AllowList":
        """It replaces an entry with the same conditions, or on the same alert."""
        rest = self.without(entry.id)
        if isinstance(entry, Rule):
            return AllowList(rules=(*rest.rules, entry), feedback=rest.feedback)
        return AllowList(rules=rest.rules, feedback=(*rest.feedback, entry))

    def without(self, id: str) -> "AllowList":
        return AllowList(
            rules=tuple(rule for rule in self.rules if rule.id != id),
            feedback=tuple(each for each in self.feedback if each.id != id),
        )

    def match(self, records: pl.DataFrame) -> Allowed:
        """Of records as `update` has them. Rules are for flows; feedback also fits KDD rows."""
        match, kind = Allowed(np.zeros(len(records), bool), Counter()), kind_of_batch(records)
        flows = kind.has_hosts
        if self.rules and flows:
            addresses = pl.concat([records["src_ip"], records["dst_ip"]])
            addresses = addresses.filter(self._networks.contains(addresses)).unique()
            tests = {rule.id: rule.matches(addresses) for rule in self.rules}
            _apply(tests, records, np.arange(len(records)), match)
        self._apply_feedback("benign", records, match)
        return match

    def confirmed(self, records: pl.DataFrame) -> NDArray[np.bool_]:
        """The records of what was confirmed as malicious: the `confirmed` of a detector."""
        match = Allowed(np.zeros(len(records), bool), Counter())
        self._apply_feedback("malicious", records, match)
        return match.allowed

    def counting(self, hits: Counter[str]) -> Callable[[pl.DataFrame], NDArray[np.bool_]]:
        """The `allow` argument of a detector. It adds to `hits`."""

        def allow(records: pl.DataFrame) -> NDArray[np.bool_]:
            match = self.match(records)
            hits.update(match.hits)
            return match.allowed

        return allow

    def _apply_feedback(self, verdict: Verdict, records: pl.DataFrame, match: Allowed) -> None:
        if not (given := [each for each in self.feedback if each.verdict == verdict]):
            return
        judged = records["entity"].is_in([n for each in given for n in (each.entity, *each.named)])
        peers = [peer for each in given for peer in each.common_peers]
        if peers and "peer" in records:
            judged |= records["peer"].is_in(peers) | records["dst_ip"].is_in(peers)
        theirs, kind = records.filter(judged), kind_of_batch(records)
        if present := set(theirs["entity"].unique()):
            tests = {f.id: f.matches(kind.has_hosts) for f in given if f.concerns(present)}
            kinds = pl.Series(KIND_NAMES).gather(record_kinds(theirs))
            theirs = theirs.with_columns(kind=kinds, port=kind.port_name)
            _apply(tests, theirs, np.flatnonzero(judged.to_numpy()), match)

    @cached_property
    def _networks(self) -> Networks:
        return Networks([str(v) for r in self.rules for n, v in r.conditions.items() if n in ENDS])


class AllowStore(Protocol):
    """Where the allow-list is kept."""

    def load(self) -> AllowList: ...

    def change(self, edit: Callable[[AllowList], AllowList]) -> None:
        """Replace the list with `edit` of it, without losing another writer's change."""

    def hits(self) -> Mapping[str, int]: ...


def faults(error: ValidationError) -> str:
    described = (
        f"{'.'.join(map(str, fault['loc']))}: {fault['msg'].removeprefix('Value error, ')}"
        for fault in error.errors()[:3]
    )
    return visible("; ".join(text.removeprefix(": ") for text in described))


def _apply(
    tests: dict[str, pl.Expr], records: pl.DataFrame, places: NDArray[np.intp], match: Allowed
) -> None:
    for column in records.select(test.fill_null(False).alias(id) for id, test in tests.items()):
        if hits := int(column.sum()):
            match.hits[column.name] += hits
            match.allowed[places[column.to_numpy()]] = True
