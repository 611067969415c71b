"""Feedback: a user's verdict on what one alert showed, which holds whatever the model."""

from collections.abc import Set
from datetime import datetime
from typing import TYPE_CHECKING, Literal, Self

import polars as pl
from pydantic import AwareDatetime, BaseModel

from pipeline.alerts.ecs import Alert
from pipeline.alerts.kinds import KIND_NAMES, KINDS, SPECIFIC
from pipeline.errors import RarepathError

if TYPE_CHECKING:
    KindName = str
else:
    KindName = Literal[*KIND_NAMES]

Verdict = Literal["benign", "acknowledged", "malicious"]


class Behaviour(BaseModel, frozen=True, extra="forbid"):
    kind: KindName
    peers: tuple[str, ...] = ()  # none means any
    ports: tuple[str, ...] = ()

    def shown(self, flows: bool) -> pl.Expr:
        """Over records with their `kind` and `port`."""
        kind = pl.col("kind")
        shown = kind == self.kind
        # Until the evidence for its own kind has built up, a behaviour is merely odd.
        if flows and (early := KINDS[self.kind].early) is not None:
            shown |= ~kind.is_in(list(SPECIFIC)) & early
        elif self.kind in SPECIFIC or self.ports:
            shown |= ~kind.is_in(list(SPECIFIC))
        return shown & self._placed(flows)

    def involved(self, flows: bool) -> pl.Expr:
        """All traffic with its peers, which need not look as it did, if they are known."""
        return self._placed(flows) if self.peers and flows else self.shown(flows)

    def _placed(self, flows: bool) -> pl.Expr:
        placed = pl.col("port").is_in(self.ports) if self.ports else pl.lit(True)
        if self.peers and flows:
            # Feedback on an address holds when the logs begin to give it a name.
            address = pl.when(pl.col("domain").is_not_null()).then("dst_ip").otherwise("peer")
            placed &= pl.col("peer").is_in(self.peers) | address.is_in(self.peers)
        return placed

    def __str__(self) -> str:
        peers, ports = ", ".join(self.peers) or "any peer", ", ".join(self.ports) or "any port"
        return f"{self.kind} with {peers} on {ports}"


class Feedback(BaseModel, frozen=True, extra="forbid"):
    id: str  # the alert's
    verdict: Verdict = "benign"
    entity: str
    # The other entities of a crowd or a chain. It covers only what they do with its own peers.
    others: tuple[str, ...] | Literal["any"] = ()
    behaviours: tuple[Behaviour, ...]
    reason: str = ""
    given: AwareDatetime

    @classmethod
    def on(
        cls, alert: Alert, given: datetime, reason: str = "", verdict: Verdict = "benign"
    ) -> Self:
        """About the alert's activities, on their own peers and ports where it lists them all."""
        ours = alert["rarepath"]
        activities, crowd = ours["activities"], ours.get("crowd", {})
        if crowd.get("common") == "kind" and verdict != "acknowledged":
            raise RarepathError(
                "this alert stands for many unrelated ones, so it can only be acknowledged; "
                "use `rarepath allow` for what is harmless among them"
            )
        hosts, side = alert.get("host", {}).get("ip", []), ours["entity"].rpartition(" ")[2]
        # A rollout reaches more hosts than it has yet, and a sweep is about its source.
        open_ended = alert["rule"]["name"] == "change" or crowd.get("hosts", 0) > len(hosts)
        others = {f"{host} {side}" for host in hosts} - {ours["entity"]}
        if activities[0]["kind"] in SPECIFIC:  # then the vague ones are its side effects
            activities = [each for each in activities if each["kind"] in SPECIFIC]
        behaviours = [
            Behaviour(
                kind=each["kind"],
                **{n: each[n] for n in ("peers", "ports") if len(each[n]) == each[f"distinct_{n}"]},
            )
            for each in activities
        ]
        return cls(
            id=ours["alert_id"],
            verdict=verdict,
            entity=ours["entity"],
            others="any" if open_ended else tuple(sorted(others)),
            behaviours=tuple(behaviours),
            reason=reason,
            given=given,
        )

    def matches(self, flows: bool) -> pl.Expr:
        test = Behaviour.involved if self.verdict == "malicious" else Behaviour.shown
        own = pl.col("entity") == self.entity
        shared = own | (self.others == "any" or pl.col("entity").is_in(self.others))
        tests = ((shared if each.peers else own) & test(each, flows) for each in self.behaviours)
        return pl.any_horizontal(False, *tests)

    @property
    def named(self) -> tuple[str, ...]:
        return () if self.others == "any" else self.others

    @property
    def common_peers(self) -> list[str]:
        """Those with which it covers any host."""
        return [peer for each in self.behaviours for peer in each.peers if self.others == "any"]

    def concerns(self, entities: Set[str]) -> bool:
        return self.others == "any" or not entities.isdisjoint((self.entity, *self.others))

    def __str__(self) -> str:
        who = "any host" if self.others == "any" else ", ".join((self.entity, *self.others))
        return f"{who}: {'; '.join(map(str, self.behaviours))}"
