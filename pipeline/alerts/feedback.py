"""Feedback: what one alert showed is excused for that entity, whatever the model."""

import codecs
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from typing import TYPE_CHECKING, Literal, Self

import orjson
import polars as pl
from pydantic import AwareDatetime, BaseModel

from pipeline.alerts.ecs import Alert
from pipeline.alerts.kinds import KIND_NAMES, KINDS, SPECIFIC
from pipeline.errors import RarepathError

if TYPE_CHECKING:
    KindName = str
else:
    KindName = Literal[*KIND_NAMES]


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
        if self.peers and flows:
            # Feedback on an address holds when the logs begin to give it a name.
            address = pl.when(pl.col("domain").is_not_null()).then("dst_ip").otherwise("peer")
            shown &= pl.col("peer").is_in(self.peers) | address.is_in(self.peers)
        return shown & pl.col("port").is_in(self.ports) if self.ports else shown

    def __str__(self) -> str:
        peers, ports = ", ".join(self.peers) or "any peer", ", ".join(self.ports) or "any port"
        return f"{self.kind} with {peers} on {ports}"


class Feedback(BaseModel, frozen=True, extra="forbid"):
    id: str  # the alert's
    entity: str
    behaviours: tuple[Behaviour, ...]
    reason: str = ""
    given: AwareDatetime

    @classmethod
    def on(cls, alert: Alert, given: datetime, reason: str = "") -> Self:
        """Excuse the alert's activities, on their own peers and ports where it lists them all."""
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
            entity=ours["entity"],
            behaviours=tuple(behaviours),
            reason=reason,
            given=given,
        )

    def matches(self, flows: bool) -> pl.Expr:
        shown = pl.any_horizontal(False, *(each.shown(flows) for each in self.behaviours))
        return (pl.col("entity") == self.entity) & shown

    def __str__(self) -> str:
        return f"{self.entity}: {'; '.join(map(str, self.behaviours))}"


def find_alert(alert_id: str, lines: Iterable[bytes]) -> Alert:
    """The last revision of an alert among JSON lines."""
    found: Alert | None = None
    wanted = alert_id.encode(errors="replace")
    for line in lines:
        if wanted in line:
            with suppress(orjson.JSONDecodeError, KeyError, TypeError):
                alert = orjson.loads(line.removeprefix(codecs.BOM_UTF8))
                ours = alert["rarepath"]
                if ours["alert_id"] == alert_id and ours["activities"]:
                    found = alert
    if found is None:
        raise RarepathError(f"found no alert {alert_id!a}, which must be a whole line of JSON")
    return found
