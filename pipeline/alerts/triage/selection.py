"""Choosing alerts by host, zone, kind, level, time and verdict."""

import sys
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from ipaddress import IPv4Network, IPv6Network, ip_address
from itertools import islice

import orjson
from pydantic import AliasPath, AwareDatetime, BaseModel, Field, ValidationError

from pipeline.alerts.allow_list import AllowList
from pipeline.alerts.ecs import Alert
from pipeline.alerts.published import Revision
from pipeline.alerts.severity import LEVELS
from pipeline.alerts.triage.coverage import ALERTS_AT_ONCE, covering_rules
from pipeline.errors import RarepathError

NO_VERDICT, ALLOWED = "none", "allowed"


class _Activity(BaseModel):
    peers: list[str]


class _Ours(BaseModel):
    activities: list[_Activity] = Field(min_length=1)
    # A table shows these.
    entity: str
    young: bool
    backlog: bool
    merged_into: str | None = None
    zones: dict[str, str] = {}


class _Facts(BaseModel):
    rarepath: _Ours
    last: AwareDatetime = Field(validation_alias="@timestamp")
    first: AwareDatetime | None = Field(None, validation_alias=AliasPath("event", "start"))
    related: list[str] = Field([], validation_alias=AliasPath("related", "ip"))


@dataclass(frozen=True)
class Selection:
    """An alert must meet every condition that is given."""

    # The alert's host or one of its peers is in it.
    network: IPv4Network | IPv6Network | None = None
    kinds: Collection[str] = ()
    min_level: str | None = None
    since: datetime | None = None  # The alert went on at some time from `since` to `until`.
    until: datetime | None = None
    verdict: str | None = None
    merged: bool = True  # whether to choose alerts that have become part of another
    zones: Collection[str] = ()  # one of them holds its source or its destination

    def chosen(self, revisions: Iterable[Revision], allow_list: AllowList) -> Iterator[Alert]:
        """Yield the chosen alerts, with `rarepath.verdict` set if a verdict or rules cover them."""
        wanted = self._wanted(revisions)
        while alerts := list(islice(wanted, ALERTS_AT_ONCE)):
            for alert, rules in zip(alerts, covering_rules(allow_list, alerts), strict=True):
                given = allow_list.verdicts.get(alert["rarepath"]["alert_id"])
                if verdict := given.verdict if given else ALLOWED if rules else None:
                    alert["rarepath"]["verdict"] = verdict
                if self.verdict in (None, verdict or NO_VERDICT):
                    yield alert

    def _wanted(self, revisions: Iterable[Revision]) -> Iterator[Alert]:
        for revision in revisions:
            alert = orjson.loads(revision.json)
            try:
                facts = _Facts.model_validate(alert)
            except ValidationError:
                print(f"warning: {not_ours(revision.id)}", file=sys.stderr)
                continue
            if self._holds(revision, facts):
                yield alert

    def _holds(self, revision: Revision, facts: _Facts) -> bool:
        peers = (peer for activity in facts.rarepath.activities for peer in activity.peers)
        concerned = [revision.heading.host, *facts.related, *peers]
        return (
            (not self.kinds or revision.heading.kind in self.kinds)
            and (not self.min_level or revision.heading.level in _levels_from(self.min_level))
            and (not self.zones or any(z in self.zones for z in facts.rarepath.zones.values()))
            and (self.merged or not facts.rarepath.merged_into)
            and (not self.since or facts.last >= self.since)
            and (not self.until or (facts.first or facts.last) < self.until)
            and (not self.network or any(_is_in(self.network, each) for each in concerned))
        )


def not_ours(alert_id: str) -> RarepathError:
    return RarepathError(f"the alert {alert_id!a} is not as rarepath wrote it")


def _levels_from(level: str) -> tuple[str, ...]:
    return LEVELS[list(map(str, LEVELS)).index(level) :]


def _is_in(network: IPv4Network | IPv6Network, peer: str | None) -> bool:
    try:
        return ip_address(peer or "") in network
    except ValueError:  # a name
        return False
