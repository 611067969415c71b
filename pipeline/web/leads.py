"""An alert document as the report shows it. Most of its fields may be missing."""

import re
from datetime import datetime
from functools import cached_property
from typing import Any

from pipeline.alerts.ecs import Alert
from pipeline.web import pictures, wording
from pipeline.web.plots import Plot
from pipeline.web.traffic import Traffic

SENTENCE_END = re.compile(r"(?<=\.) (?=[A-Z])")


class Lead:
    def __init__(self, alert: Alert, rank: int) -> None:
        self.alert, self.rank = alert, rank
        self.ours: dict[str, Any] = alert["rarepath"]
        self.id: str = self.ours["alert_id"]
        self.level: str = self.ours["severity"]
        self.message: str = alert["message"]
        self.headline, self.rest = (*SENTENCE_END.split(self.message, maxsplit=1), "")[:2]
        self.kind = wording.kind(alert["rule"]["name"])
        self.start, self.end = (_seconds(alert["event"].get(name)) for name in ("start", "end"))
        self.seconds = (self.end or 0) - (self.start or 0)
        self.host: str | None = alert.get("host", {}).get("ip", [None])[0]
        self.domain: str | None = alert.get("destination", {}).get("domain")
        self.activities: list[dict[str, Any]] = self.ours.get("activities", [])
        self.samples: list[dict[str, Any]] = self.ours.get("samples", [])
        self.chain: dict[str, Any] | None = self.ours.get("chain")
        self.crowd: dict[str, Any] | None = self.ours.get("crowd")

    @cached_property
    def hosts(self) -> list[str]:
        """Its own host, those of its chain, the first of its crowd, and a lone peer inside."""
        found = [self.host] if self.host else []
        for hop in self.chain["hops"] if self.chain else ():
            found += [hop["source"], hop["destination"]]
        if self.crowd and self.crowd["common"] != "source":  # a sweep's first targets are chance
            found += [each["ip"] for each in self.crowd["first"]]
        inside = self.alert.get("network", {}).get("direction") == "internal"
        if inside and self.activities and self.activities[0]["distinct_peers"] == 1:
            found.append(self.alert["destination"]["ip"])
        return list(dict.fromkeys(found))

    @property
    def techniques(self) -> list[str]:
        """Of MITRE ATT&CK. A sub-technique stands for its parent."""
        technique = self.alert.get("threat", {}).get("technique", {})
        return list(
            {
                id.partition(".")[0]: f"{id} {name}"
                for each in (technique, technique.get("subtechnique", {}))
                for id, name in zip(each.get("id", ()), each.get("name", ()), strict=True)
            }.values()
        )

    def keywords(self, names: dict[str, str]) -> str:
        """What a search should find it by, beside the text of its row."""
        addresses = [*self.hosts, *self.alert.get("related", {}).get("ip", ())]
        found = [self.id, self.alert["rule"]["name"], self.domain, *addresses, *self.techniques]
        found += [name for each in self.activities for name in (*each["peers"], *each["ports"])]
        found += [names.get(host) for host in self.hosts]
        return " ".join(dict.fromkeys(filter(None, found)))

    def plots(self, traffic: Traffic) -> list[Plot]:
        """The pictures of its evidence, the main activity's first."""
        if self.start is None or self.end is None:
            return []
        drawn: list[Plot | None] = []
        for activity in self.activities[: pictures.ACTIVITIES]:
            if activity["kind"] == "beacon" and self.host:
                drawn.append(pictures.beats(traffic, self.host, activity, self.start, self.end))
            if activity["kind"] == "long_connection":
                drawn.append(pictures.open_connections(self.samples))
            elif not (activity["kind"] == "lateral" and self.chain):
                drawn.append(pictures.series(activity, named=len(self.activities) > 1))
        return [plot for plot in drawn if plot]


def _seconds(time: str | None) -> float | None:
    return datetime.fromisoformat(time).timestamp() if time else None
