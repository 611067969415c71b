"""Feedback: a user's verdict on what one alert showed, which holds whatever the model."""

import operator
from collections.abc import Iterator
from datetime import datetime
from ipaddress import ip_network
from typing import Literal, Self, get_args

from pydantic import AwareDatetime, BaseModel, Field, IPvAnyNetwork

from pipeline.alerts.ecs import Alert
from pipeline.alerts.matching.conditions import Pattern
from pipeline.alerts.shown import Shown, devices, directions
from pipeline.errors import RarepathError
from pipeline.records.addresses import is_address

Verdict = Literal["acknowledged", "benign", "malicious"]
WEAKEST_FIRST: tuple[Verdict, ...] = get_args(Verdict)
NAMED_IN_TEXT = 10  # peers, ports or hosts


class Behaviour(BaseModel, frozen=True, extra="forbid"):
    """One kind of activity. With no peers or networks it means any peer, and so on."""

    kind: str
    peers: tuple[str, ...] = ()
    networks: tuple[IPvAnyNetwork, ...] = Field((), exclude_if=operator.not_)
    ports: tuple[str, ...] = ()
    directions: tuple[str, ...] = Field((), exclude_if=operator.not_)

    @classmethod
    def as_shown(cls, shown: Shown) -> Self:
        """A scan with too many targets to list is known by the subnets of those that are listed."""
        peers, ports = shown.peers.values, shown.ports.values
        if shown.kind != "scan" or shown.peers.complete:
            return cls(kind=shown.kind, peers=peers, ports=ports)
        addresses = filter(is_address, peers)
        subnets = {ip_network((ip, 64 if ":" in ip else 24), strict=False) for ip in addresses}
        names = tuple(peer for peer in peers if not is_address(peer))
        networks = tuple(sorted(subnets, key=str))
        return cls(kind=shown.kind, peers=names, networks=networks, ports=ports)

    @classmethod
    def widened(cls, shown: Shown, directions: tuple[str, ...]) -> Self:
        """Where the alert lists only some of its peers or ports, cover any peer or port."""
        return cls(
            kind=shown.kind,
            peers=shown.peers.values if shown.peers.complete else (),
            ports=shown.ports.values if shown.ports.complete else (),
            directions=() if shown.peers.complete else directions,
        )

    def __str__(self) -> str:
        peers = _named((*map(str, self.networks), *self.peers)) or "any peer"
        way = f" ({', '.join(self.directions)})" if self.directions else ""
        return f"{self.kind} with {peers}{way} on {_named(self.ports) or 'any port'}"


class Feedback(BaseModel, frozen=True, extra="forbid"):
    id: str  # the alert's
    verdict: Verdict = "benign"
    entity: str
    # The other entities of a crowd or a chain. For them, the verdict covers only the listed peers.
    others: tuple[str, ...] | Literal["any"] = ()
    # The MAC addresses of its hosts. A new model may give a device another id, but its MAC stays.
    macs: tuple[str, ...] = Field((), exclude_if=operator.not_)
    behaviours: tuple[Behaviour, ...]
    reason: str = ""
    author: str | None = None
    given: AwareDatetime

    @classmethod
    def on(
        cls,
        alert: Alert,
        given: datetime,
        reason: str = "",
        verdict: Verdict = "benign",
        *,
        author: str | None = None,
        wide: bool = False,
    ) -> Self:
        """A verdict on what the alert lists. If `wide`, it also covers what is only counted."""
        ours = alert["rarepath"]
        common = ours.get("crowd", {}).get("common")
        if common == "kind" and verdict != "acknowledged":
            raise RarepathError(
                "this alert stands for many unrelated ones, so it can only be acknowledged; "
                "use `rarepath allow` for what is harmless among them"
            )
        # A malicious verdict excuses nothing, and should miss no part of the attack.
        wide |= verdict == "malicious"
        hosts, side = devices(alert), ours["entity"].rpartition(" ")[2]
        # A rollout is about its service and a sweep about its source, whichever hosts they reach.
        about_peer = alert["rule"]["name"] == "change" or common == "source"
        about_peer |= verdict == "malicious" and common == "peer"  # an outbreak has later victims
        others = {f"{host} {side}" for host in hosts.values} - {ours["entity"]}
        return cls(
            id=ours["alert_id"],
            verdict=verdict,
            entity=ours["entity"],
            others="any" if about_peer or (wide and not hosts.complete) else tuple(sorted(others)),
            macs=alert.get("host", {}).get("mac", ()),
            behaviours=tuple(
                Behaviour.widened(each, directions(alert)) if wide else Behaviour.as_shown(each)
                for each in Shown.of(alert)
            ),
            reason=reason,
            author=author,
            given=given,
        )

    def patterns(self) -> Iterator[Pattern]:
        own = {"entity": (self.entity,)} if self.others else self._hosts()
        shared = self._hosts()
        for each in self.behaviours:
            common = {"port_name": each.ports, "direction": each.directions, "kind": (each.kind,)}
            placed = {"peer": each.peers, "peer_network": tuple(map(str, each.networks))}
            if not any(placed.values()):
                yield self._pattern(**own, **common)
            elif self.verdict == "malicious":  # later traffic with its peers need not look the same
                del common["kind"]
            for name, peers in placed.items():
                if peers:
                    yield self._pattern(**shared, **common, **{name: peers})

    def _hosts(self) -> dict[str, tuple[str, ...]]:
        """The condition on a flow's host. Where the alert and the flow have a MAC, that decides."""
        if self.others == "any":
            return {}
        entities, side = (self.entity, *self.others), self.entity.rpartition(" ")[2]
        if not self.macs:
            return {"entity": entities}
        return {"device": (*entities, *(f"{mac} {side}" for mac in self.macs))}

    def _pattern(self, **values: tuple[str, ...]) -> Pattern:
        return Pattern(self.id, {name: named for name, named in values.items() if named})

    def __str__(self) -> str:
        who = "any host" if self.others == "any" else _named((self.entity, *self.others))
        return f"{who}: {'; '.join(map(str, self.behaviours))}"


class Decision(BaseModel, frozen=True, extra="forbid"):
    """One step in the history of an alert's verdicts."""

    id: str  # the alert's
    action: Verdict | Literal["undone"]
    author: str | None = None
    time: AwareDatetime
    note: str = ""
    overruled: bool = False  # A stronger verdict was in force, so this one changed nothing.

    @classmethod
    def of(cls, given: Feedback, *, overruled: bool = False) -> Self:
        return cls(
            id=given.id,
            action=given.verdict,
            author=given.author,
            time=given.given,
            note=given.reason,
            overruled=overruled,
        )


def _named(values: tuple[str, ...]) -> str:
    more = len(values) - NAMED_IN_TEXT
    return ", ".join(values[:NAMED_IN_TEXT]) + (f" and {more} more" if more > 0 else "")
