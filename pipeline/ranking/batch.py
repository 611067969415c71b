"""Ranking a batch: from its measures to each record's score, and to the rows of its findings."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pipeline.arrays import Flags, Floats
from pipeline.columns import extended, without
from pipeline.durations import HOUR
from pipeline.identity.zones import Zones
from pipeline.keys import mix, text_keys
from pipeline.kinds import KIND_NAMES
from pipeline.kinds.activity import QUOTED
from pipeline.ranking import behaviours, oddness
from pipeline.ranking.behaviours import Evidence
from pipeline.ranking.context import Context
from pipeline.ranking.findings import TERM_NAMES, Ranking
from pipeline.ranking.weights import NATS, WEAK
from pipeline.records.kinds import RecordKind, kind_of_batch
from pipeline.relations import Relations
from pipeline.signals.behaviour import Behaviour
from pipeline.signals.observations import Observations
from pipeline.signals.states import Trajectories

# Given records with their `kind`, or with none: which has the user allowed, or called malicious?
Allow = Callable[[pl.DataFrame], Flags]
# Given flows: the `indicator` that each one matches, if any, and its `indicator_list`.
Indicators = Callable[[pl.DataFrame], pl.DataFrame]

KINDS = pl.Series("kind", KIND_NAMES)
_OF_A_FLOW = ("host", "peer", "host_mac", "lookup", "src_zone", "dst_zone")
_LISTED = ("indicator", "indicator_list")
_FROM_THE_START = [KIND_NAMES.index(kind) for kind in ("beacon", "dns_tunnel")]


@dataclass(frozen=True)
class Policy:
    """What the user has told the ranking."""

    ignored: Collection[str] = ()
    zones: Zones = field(default_factory=Zones)
    allow: Allow | None = None
    confirmed: Allow | None = None
    indicators: Indicators | None = None

    def zoned(self, records: pl.DataFrame) -> pl.DataFrame:
        """Add the zone of each end of a flow."""
        if "src_ip" not in records:
            return records
        zones = {f"{end}_zone": self.zones.names_of(records[f"{end}_ip"]) for end in ("src", "dst")}
        return extended(without(records, *zones), **zones)

    def verdicts(self, records: pl.DataFrame) -> tuple[Flags, Flags]:
        """Which records are allowed whatever they show, and which are confirmed as malicious."""
        allowed, malicious = np.zeros((2, len(records)), bool)
        if self.allow or self.confirmed:
            asked = extended(
                records, kind=pl.repeat(None, len(records), dtype=pl.String, eager=True)
            )
            malicious = self.confirmed(asked) if self.confirmed else malicious
            allowed = self.allow(asked) & ~malicious if self.allow else allowed
        return allowed, malicious


class Scores(NamedTuple):
    by_kind: dict[str, NDArray[np.float32]]
    score: NDArray[np.float32]  # the highest of those
    flagged: Flags
    allowed: Flags  # all that it is evidence of
    reported: Flags  # it brought news of a finding
    findings: pl.DataFrame


class Selected(NamedTuple):
    """One of the papers' scores, which the user has chosen in place of the ranking."""

    kind: str
    scores: Floats
    threshold: float


def rank(
    seen: Observations,
    behaviour: Behaviour | None,
    trajectories: Trajectories | None,
    relations: Relations,
    policy: Policy,
    malicious: Flags,
    *,
    nats: float = NATS,
    every_from: float = 1.0,
    selected: Selected | None = None,
) -> Scores:
    """KDD rows have no `behaviour`, and a hunt has no `trajectories`."""
    evidence: list[Evidence] = []
    context = behaviour and Context(
        seen, behaviour, trajectories, relations, policy.zones, malicious
    )
    listed = policy.indicators(seen.records) if context and policy.indicators else None
    if context:
        evidence += behaviours.of_flows(context)
    if context and listed is not None and (hit := listed["indicator"].is_not_null()).any():
        keys = text_keys(listed["indicator"])
        evidence.append(behaviours.of_indicators(context, hit.to_numpy(), keys))
    if trajectories and context:
        evidence += oddness.of_flows(context, trajectories)
    elif trajectories:
        evidence += oddness.of_states(seen, trajectories, {"confirmed": malicious}, {})
    ranking = Ranking.of(len(seen), evidence, policy.ignored, nats)
    by_kind, score = ranking.by_kind(), ranking.highest()

    rows = _selected_rows(seen, selected) if selected else ranking.rows(seen, every_from)
    if behaviour and not selected:
        scanned = by_kind.get("scan", np.zeros(len(seen))) >= WEAK
        rows = _with_probes(rows, seen, behaviour, scanned, policy.ignored)
    findings = _frame(rows, seen, behaviour, trajectories, listed)
    flagged, allowed, reported = np.zeros((3, len(seen)), bool)
    if len(findings):
        places = rows["row"]
        excused = _excused(findings, seen.allowed[places], policy, malicious[places])
        findings = extended(findings, allowed=excused)
        high = (rows["score"] >= 1) | bool(selected)
        flagged[places[high & ~excused]] = True
        allowed[places[high & excused]] = True
        reported[places[rows["due"] & ~rows["probe"]] if "probe" in rows else places] = True
    return Scores(by_kind, score, flagged, (allowed & ~flagged) | seen.allowed, reported, findings)


def _excused(findings: pl.DataFrame, allowed: Flags, policy: Policy, malicious: Flags) -> Flags:
    """A rule or a verdict may hold for one kind alone. A malicious verdict outweighs both."""
    asked = np.flatnonzero(~allowed & ~malicious)
    if policy.allow and len(asked):
        rows = findings[asked]
        overruled = policy.confirmed(rows) if policy.confirmed else False
        allowed[asked] = np.logical_and(policy.allow(rows), np.logical_not(overruled))
    return allowed


def _blank_rows(seen: Observations, rows: NDArray[Any], kind: str) -> dict[str, NDArray[Any]]:
    own = mix(seen.key[rows])
    return {
        "row": rows,
        "kind": np.full(len(rows), KIND_NAMES.index(kind), np.uint8),
        **dict.fromkeys(("finding", "subject", "sibling"), own),
        **dict.fromkeys(("score", "subject_newness", "usual"), np.zeros(len(rows))),
        "terms": np.zeros((len(rows), len(TERM_NAMES)), np.float32),
        "due": np.ones(len(rows), bool),
        "since": seen.start[rows],
        "connections": np.ones(len(rows), np.int64),
    }


def _selected_rows(seen: Observations, selected: Selected) -> dict[str, NDArray[Any]]:
    rows = np.flatnonzero((selected.scores > selected.threshold) & ~seen.lookup)
    blank = _blank_rows(seen, rows, selected.kind)
    return blank | {"score": selected.scores[rows]} if len(rows) else {}


def _with_probes(
    rows: dict[str, NDArray[Any]],
    seen: Observations,
    behaviour: Behaviour,
    scanned: Flags,
    ignored: Collection[str],
) -> dict[str, NDArray[Any]]:
    """Add the failures that mean nothing on one host, and that the grouper counts over all hosts:
    a probe from outside, and the very first record of an inside address, which may be forged.

    The records that are `scanned` belong to a finding of their own host already.
    """
    swept = seen.inbound & (behaviour.pace.port_silence > HOUR) & ~scanned
    swept &= {"scan", "fan_out"}.isdisjoint(ignored)
    first = ~seen.inbound & (seen.number == 0) & {"burst", "pace"}.isdisjoint(ignored)
    places = np.flatnonzero(seen.calls & seen.unanswered & ~seen.allowed & (swept | first))
    own = rows | {"probe": np.zeros(len(rows["row"]), bool)} if rows else {}
    if not len(places):
        return own
    probes, inbound = _blank_rows(seen, places, "scan"), seen.inbound[places]
    probes["kind"][~inbound] = KIND_NAMES.index("burst")
    subjects = np.where(inbound, seen.peer[places], mix(seen.peer[places], seen.port[places]))
    probes |= dict.fromkeys(("finding", "subject", "sibling"), subjects)
    probes["probe"] = np.ones(len(places), bool)
    both = {name: np.concatenate([own[name], probes[name]]) for name in own} or probes
    order = np.argsort(both["row"], kind="stable")
    return {name: values[order] for name, values in both.items()}


def record_columns(kind: RecordKind) -> list[str]:
    """What a finding's row keeps of its record."""
    flows = _OF_A_FLOW if kind.has_hosts else ()
    return [*dict.fromkeys(("entity", *kind.sample, *kind.feature_columns, *flows))]


def _frame(
    rows: dict[str, NDArray[Any]],
    seen: Observations,
    behaviour: Behaviour | None,
    trajectories: Trajectories | None,
    listed: pl.DataFrame | None,
) -> pl.DataFrame:
    if not rows:
        return pl.DataFrame()
    places, kind = rows["row"], kind_of_batch(seen.records)
    records = pl.DataFrame([seen.records[name] for name in record_columns(kind)])[places]
    own: dict[str, Any] = {"probe": np.zeros(len(places), bool)} | rows
    own |= {"kind": KINDS[rows["kind"]], "number": seen.number[places]}
    own |= {"clock": seen.clock[places], "failed": seen.unanswered[places]}
    own |= {"port": records.select(kind.port_name).to_series()}
    if trajectories:
        own["window"] = trajectories.window[places]
    if behaviour:
        # These began with their channel's first connection, long before they were notable.
        whole = np.isin(rows["kind"], _FROM_THE_START)
        own["since"] = np.minimum(np.where(whole, seen.first_start[places], np.inf), rows["since"])
        own["connections"] = np.maximum(
            seen.connections[places].astype(np.int64) * whole, rows["connections"]
        )
        own["peer_first_seen"] = pl.Series(
            seen.familiar.server_first_seen[places], nan_to_null=True
        )
        quoted = _quoted(seen, behaviour)
        own |= {name: quoted[name][places].astype(np.float32) for name in QUOTED}
        nothing = pl.repeat(None, len(places), dtype=pl.String, eager=True)
        own |= {name: nothing if listed is None else listed[name][places] for name in _LISTED}
    else:
        del own["since"]  # KDD rows have no time
    return extended(records, **own)


def _quoted(seen: Observations, behaviour: Behaviour) -> dict[str, NDArray[Any]]:
    familiar = seen.familiar
    return {
        **behaviour.rhythm._asdict(),
        **behaviour.volume._asdict(),
        **behaviour.lookups._asdict(),
        **behaviour.pace._asdict(),
        "tried": behaviour.spread.fan_out + behaviour.spread.visited,
        "lasted": seen.lasted,
        "added_bytes": seen.sent,  # unlike `src_bytes`, which may be a running total
        "peer_clients": np.where(
            seen.outward, familiar.other_clients, familiar.other_service_clients
        ),
        "outside_peers": familiar.of_client("outside_peers"),
    }
