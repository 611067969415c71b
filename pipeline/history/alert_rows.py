"""An alert as a row of the history: its document, its period, and whom it concerns."""

from typing import Any

from pydantic import AliasPath, AwareDatetime, BaseModel, Field, ValidationError

from pipeline.alerts.published import Revision


class _Activity(BaseModel):
    peers: list[str] = []


class _Facts(BaseModel):
    first: AwareDatetime = Field(validation_alias=AliasPath("event", "start"))
    last: AwareDatetime = Field(validation_alias="@timestamp")
    devices: list[str] = Field([], validation_alias=AliasPath("host", "id"))
    addresses: list[str] = Field([], validation_alias=AliasPath("host", "ip"))
    related: list[str] = Field([], validation_alias=AliasPath("related", "ip"))
    domain: str | None = Field(None, validation_alias=AliasPath("destination", "domain"))
    activities: list[_Activity] = Field([], validation_alias=AliasPath("rarepath", "activities"))


def alert_row(revision: Revision) -> dict[str, Any] | None:
    """An alert that has no time, as those on KDD rows do not, has no row."""
    try:
        facts = _Facts.model_validate_json(revision.json)
    except ValidationError:
        return None
    peers = (peer for activity in facts.activities for peer in activity.peers)
    names = {*facts.addresses, *facts.related, facts.domain, *peers}
    return {
        "id": revision.id,
        "json": revision.json.decode(),
        "first": int(facts.first.timestamp()),
        "last": int(facts.last.timestamp()),
        "version": revision.version,
        "devices": facts.devices,
        "names": sorted(filter(None, names)),
    }
