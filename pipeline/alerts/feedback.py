"""Feedback: a user's verdict on what one alert showed, which holds whatever the model."""

from datetime import datetime
from typing import TYPE_CHECKING, Literal, Self

import polars as pl
from pydantic import AwareDatetime, BaseModel

from pipeline.alerts.ecs import Alert
from pipeline.alerts.kinds import KIND_NAMES, KINDS, SPECIFIC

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
    behaviours: tuple[Behaviour, ...]
    reason: str = ""
    given: AwareDatetime

    @classmethod
    def on(
        cls, alert: Alert, given: datetime, reason: str = "", verdict: Verdict = "benign"
    ) -> Self:
        """About the alert's activities, on their own peers and ports where it lists them all."""
        ours = alert["rarepath"]
        activities = ours["activities"]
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
            behaviours=tuple(behaviours),
            reason=reason,
            given=given,
        )

    def matches(self, flows: bool) -> pl.Expr:
        test = Behaviour.involved if self.verdict == "malicious" else Behaviour.shown
        shown = pl.any_horizontal(False, *(test(each, flows) for each in self.behaviours))
        return (pl.col("entity") == self.entity) & shown

    def __str__(self) -> str:
        return f"{self.entity}: {'; '.join(map(str, self.behaviours))}"
