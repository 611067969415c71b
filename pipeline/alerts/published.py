"""A published revision of an alert, read back: whose it is, how late, and how severe."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import orjson
from pydantic import AliasPath, AwareDatetime, BaseModel, Field

from pipeline.alerts.ecs import Alert
from pipeline.alerts.severity import LEVELS, Level

NUMBER_BITS = 20  # the low bits of a version, which order revisions made in one millisecond
VERSIONS = 2**63  # an index takes a signed 64-bit number


class _Heading(BaseModel):
    """The fields that every reader needs. They are checked, since others can write to the topic."""

    id: str = Field(validation_alias=AliasPath("rarepath", "alert_id"), pattern=r"^[\w-]{1,64}$")
    status: str = Field(validation_alias=AliasPath("rarepath", "status"))
    number: int = Field(validation_alias=AliasPath("rarepath", "revision"), ge=0)
    level: Level = Field(validation_alias=AliasPath("rarepath", "severity"))
    created: AwareDatetime = Field(validation_alias=AliasPath("event", "created"))
    start: str | None = Field(None, validation_alias=AliasPath("event", "start"))
    kind: str = Field(validation_alias=AliasPath("rule", "name"))
    host: str | None = Field(None, validation_alias=AliasPath("host", "ip", 0))
    message: str


def final_alerts(revisions: Iterable[Alert]) -> list[Alert]:
    """The last revision of each alert that no other has absorbed. They must come in order."""
    last = {revision["rarepath"]["alert_id"]: revision for revision in revisions}
    return [alert for alert in last.values() if "merged_into" not in alert["rarepath"]]


@dataclass(frozen=True)
class Revision:
    heading: _Heading
    json: bytes

    @classmethod
    def parse(cls, json: bytes) -> Self:
        """Raises ValueError if this is no alert."""
        alert = orjson.loads(json)
        revision = cls(_Heading.model_validate(alert), orjson.dumps(alert))  # on one line
        if not 0 <= revision.version < VERSIONS:
            raise ValueError("event.created is out of range")
        return revision

    @classmethod
    def of(cls, alert: Alert) -> Self:
        return cls(_Heading.model_validate(alert), orjson.dumps(alert))

    @property
    def id(self) -> str:
        return self.heading.id

    @property
    def rank(self) -> int:
        """The level's place in LEVELS."""
        return LEVELS.index(self.heading.level)

    @property
    def version(self) -> int:
        """Higher for a later revision of the same alert, and equal for a repeated one.

        The revision's number will not do, since it starts again when a forgotten alert reopens.
        Nor will its offset, since a paused worker may repeat an old revision after a newer one.
        """
        milliseconds = round(self.heading.created.timestamp() * 1000)
        return milliseconds << NUMBER_BITS | min(self.heading.number, 2**NUMBER_BITS - 1)
