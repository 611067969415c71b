"""An alert document as the pages show it. Most of its fields may be missing."""

import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any, NamedTuple

from pipeline.alerts.ecs import SEVERITIES, Alert
from pipeline.web import pictures, wording
from pipeline.web.plots import Axis, Plot

SENTENCE_END = re.compile(r"(?<=\.) (?=[A-Z])")
# A word, an address or a name in a sentence. The group makes `split` keep them.
WORD = re.compile(r"([\w:](?:[\w.:-]*\w)?)")
# Anyone who can write to the alerts topic can put anything there.
MALFORMED = (AttributeError, LookupError, TypeError, ValueError)
NAMES_IN_SAMPLES = ("src_ip", "dst_ip", "server_name", "query", "domain", "host_name")


class Stage(NamedTuple):
    """One step of an intrusion. One that was too weak to alert has no id."""

    kind: str
    message: str
    start: float
    end: float
    id: str | None


class Lead:
    """An alert, an intrusion, or one of a hunt's leads."""

    def __init__(self, alert: Alert) -> None:
        self.alert = alert
        self.ours: dict[str, Any] = alert["rarepath"]
        self.id: str = self.ours["alert_id"]
        self.level: str = self.ours["severity"]
        self.kind: str = alert["rule"]["name"]
        self.message: str = alert["message"]
        self.headline, self.rest = (*SENTENCE_END.split(self.message, maxsplit=1), "")[:2]
        self.start = seconds(alert["event"].get("start"))
        self.end = seconds(alert["event"].get("end")) or self.start
        self.seconds = (self.end or 0) - (self.start or 0)
        self.count = int(self.ours["count"])
        self.host: str | None = alert.get("host", {}).get("ip", [None])[0]
        self.host_name: str | None = alert.get("host", {}).get("name")
        self.domain: str | None = alert.get("destination", {}).get("domain")
        self.activities: list[dict[str, Any]] = self.ours.get("activities", [])
        self.samples: list[dict[str, Any]] = self.ours.get("samples", [])
        self.line = int(self.samples[0].get("line", 0)) if self.samples else 0  # of a KDD row
        # How many leads its hunt found. With a larger --top a hunt looks for weaker ones too.
        self.total = int(self.ours.get("lead", {}).get("of", 0))
        self.chain: dict[str, Any] | None = self.ours.get("chain")
        self.crowd: dict[str, Any] | None = self.ours.get("crowd")
        self.stages = [_stage(each) for each in self.ours.get("stages", ())]
        score = float(self.ours["score"])
        self.urgency = (SEVERITIES[self.level], bool(self.stages), score, self.id)
        self.hosts = self._hosts()
        self.names = self._names()
        self.words = self._words()

    def _hosts(self) -> list[str]:
        """Its own host, those of its chain or stages, its crowd's first, and a lone peer inside."""
        found = [self.host]
        for hop in self.chain["hops"] if self.chain else ():
            found += [hop["source"], hop["destination"]]
        if self.stages:
            found += self.alert["host"]["ip"]
            found += (each.get("peer") for each in self.ours["stages"] if each["kind"] == "lateral")
        if self.crowd and self.crowd["common"] != "source":  # a sweep's first targets are chance
            found += [each["ip"] for each in self.crowd["first"]]
        inside = self.alert.get("network", {}).get("direction") == "internal"
        if inside and self.peer:
            found.append(self.alert["destination"]["ip"])
        return list(dict.fromkeys(filter(None, found)))

    def _names(self) -> frozenset[str]:
        """Every address and name in it."""
        found = [*self.hosts, self.host_name, self.domain]
        for part in ("host", "related"):
            found += self.alert.get(part, {}).get("ip", ())
        found += (peer for activity in self.activities for peer in activity["peers"])
        found += (sample.get(field) for sample in self.samples for field in NAMES_IN_SAMPLES)
        found += (each.get(end) for each in self.ours.get("stages", ()) for end in ("host", "peer"))
        return frozenset(filter(None, found))

    def _words(self) -> frozenset[str]:
        """What a search finds it by. A number is only ever a port, and never a size or a count."""
        ports = [port for activity in self.activities for port in activity["ports"]]
        for hop in self.chain["hops"] if self.chain else ():
            ports += [f"{hop.get('transport')}/{hop['port']}"] if "port" in hop else []
        texts = [self.message, wording.kind_name(self.kind), *self.techniques]
        texts += (stage.message for stage in self.stages)
        prose = " ".join(texts).lower()
        ports += re.findall(r"\b(?:tcp|udp)/\d+", prose)
        found = {word for word in WORD.findall(prose) if word[0].isalpha()}
        found |= {self.kind, f"#{self.id}", *ports, *(port.rpartition("/")[2] for port in ports)}
        found |= {suffix for name in self.names for suffix in _with_parents(name.lower())}
        return frozenset(found | {mac.lower() for mac in self.alert.get("host", {}).get("mac", ())})

    @property
    def is_inbound(self) -> bool:
        return bool(self.alert.get("network", {}).get("direction") == "inbound")

    @property
    def peer(self) -> str | None:
        """Its main activity's peer, if that has only one."""
        lone = self.activities and self.activities[0]["distinct_peers"] == 1
        return self.activities[0]["peers"][0] if lone else None

    @property
    def techniques(self) -> list[str]:
        """Its techniques of MITRE ATT&CK. A sub-technique stands for its parent."""
        technique = self.alert.get("threat", {}).get("technique", {})
        return list(
            {
                id.partition(".")[0]: f"{id} {name}"
                for each in (technique, technique.get("subtechnique", {}))
                for id, name in zip(each.get("id", ()), each.get("name", ()), strict=True)
            }.values()
        )

    def plots(self) -> list[Plot]:
        """The pictures of its evidence, the main activity's first."""
        if self.start is None or self.stages:
            return []
        drawn: list[Plot | None] = []
        for activity in self.activities[: pictures.ACTIVITIES]:
            if activity["kind"] == "long_connection":
                drawn.append(pictures.open_connections(self.samples))
            elif not (activity["kind"] == "lateral" and self.chain):
                drawn.append(pictures.series(activity, named=len(self.activities) > 1))
        return [plot for plot in drawn if plot]


def by_name(leads: Iterable[Lead]) -> dict[str, list[Lead]]:
    """The leads of each host, in the order given."""
    found: dict[str, list[Lead]] = {}
    for lead in leads:
        for host in lead.hosts:
            found.setdefault(host, []).append(lead)
    return found


def neighbours(lead: Lead, of_hosts: dict[str, list[Lead]]) -> list[Lead]:
    """The other leads on a lead's hosts, the most urgent first, without its own stages."""
    own = {lead.id, *(stage.id for stage in lead.stages)}
    found = {each.id: each for host in lead.hosts for each in of_hosts.get(host, ())}
    others = (each for id, each in found.items() if id not in own)
    return sorted(others, key=lambda other: other.urgency, reverse=True)


def axis_over(spans: Iterable[Lead | Stage]) -> Axis | None:
    times = [time for each in spans for time in (each.start, each.end) if time is not None]
    return Axis.around(min(times), max(times)) if times else None


def seconds(time: str | None) -> float | None:
    return datetime.fromisoformat(time).timestamp() if time else None


def _stage(stage: dict[str, Any]) -> Stage:
    start, end = (datetime.fromisoformat(stage[name]).timestamp() for name in ("start", "end"))
    return Stage(str(stage["kind"]), stage["message"], start, end, stage.get("alert_id"))


def _with_parents(name: str) -> Iterator[str]:
    """A name, and the domains that it lies under. An address stands alone."""
    yield name
    while name[-1:].isalpha() and "." in (name := name.partition(".")[2]):
        yield name
