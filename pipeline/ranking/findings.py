"""Findings: what one host did with one peer, of one kind, so far.

A finding travels as rows. Each is one record with the finding as it stood then: its measures, the
terms of its score, and the keys by which it finds its alert. Every flagged record makes a row. A
weaker finding makes one now and then, so that it can add up with others, and be looked up later.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import compress
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pipeline.arrays import Flags, Floats, Integers
from pipeline.compiled import compiled
from pipeline.durations import HOUR
from pipeline.keys import Keys, mix, text_keys
from pipeline.kinds import KIND_NAMES, KINDS
from pipeline.ranking.behaviours import Evidence
from pipeline.ranking.scores import Ranked, corroborated
from pipeline.ranking.weights import BEHAVIOURS, STATES, TERMS, WEAK
from pipeline.records.schema import HOST_ADDRESS
from pipeline.signals.observations import Column, Observations, Rows, State

REPORTS = State(
    "reports",
    [
        *(Column(name, "f8") for name in ("since", "last", "reported")),
        Column("score", "f4"),
        Column("records", "u4"),
    ],
    rows_per_shard=2048,
)
REPORTED_RISE = 0.05  # a finding is reported when its score has risen by this, and every hour

TERM_NAMES = tuple(TERMS)
_PLACES = {name: place for place, name in enumerate(TERM_NAMES)}
_QUIET = np.array([kind.quiet for kind in KINDS.values()])


@dataclass(frozen=True)
class Ranking:
    """The scores of a batch."""

    size: int
    ranked: list[Ranked]
    nats: float  # the evidence that makes a score of 1

    @classmethod
    def of(
        cls, size: int, evidence: Iterable[Evidence], ignored: Collection[str], nats: float
    ) -> "Ranking":
        """An `ignored` term adds nothing, and an ignored kind or behaviour gives no finding."""
        ranked, explained = [], np.zeros(size, bool)
        for each in evidence:
            behaviour = next(iter(each.terms))
            off = each.kind in ignored or (behaviour in ignored and behaviour in BEHAVIOURS)
            # What a behaviour explains is no longer merely odd.
            shown = each.shown & ~explained if behaviour in STATES else each.shown
            if not off and len(rows := np.flatnonzero(shown)):
                ranked.append(Ranked.of(each, rows, ignored, nats))
                explained[rows] |= (ranked[-1].scores >= WEAK) & (KINDS[each.kind].detail > 1)
        return cls(size, corroborated(size, ranked, nats, ignored), nats)

    def by_kind(self) -> dict[str, NDArray[np.float32]]:
        """Each record's score as evidence of each kind that the batch shows."""
        scores: dict[str, NDArray[np.float32]] = {}
        for evidence, rows, own, *_ in self.ranked:
            found = scores.setdefault(evidence.kind, np.zeros(self.size, np.float32))
            found[rows] = np.maximum(found[rows], own)
        return scores

    def highest(self) -> NDArray[np.float32]:
        """Each record's score."""
        scores = np.zeros(self.size, np.float32)
        for _, rows, own, *_ in self.ranked:
            scores[rows] = np.maximum(scores[rows], own)
        return scores

    def rows(self, seen: Observations, every_from: float) -> dict[str, NDArray[Any]]:
        """The rows of findings, in the order of the records. `row` is each one's record.

        Every record with a score of `every_from` has one, and others only if a report is `due`.
        """
        parts = [part for each in self.ranked if (part := self._notable(seen, each))]
        if not parts:
            return {}
        columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        order = np.argsort(columns["row"], kind="stable")
        rows, scores = columns["row"][order], columns["score"][order]
        reports = seen.claim(REPORTS.table, columns["finding"][order], seen.shard[rows])
        quiet = _QUIET[columns["kind"][order]]
        due, since, records = _due(*reports, seen.start[rows], seen.clock[rows], scores, quiet)
        kept = due | (scores >= every_from)
        chosen = {name: values[order[kept]] for name, values in columns.items()}
        terms = np.zeros((int(kept.sum()), len(TERM_NAMES)), np.float32)
        for each in self.ranked:
            if len(own := np.flatnonzero(chosen["part"] == id(each))):
                places = np.array([_PLACES[name] for name in each.layout.names])
                terms[np.ix_(own, places)] = each.terms[:, chosen["place"][own]].T
        del chosen["part"], chosen["place"]
        return chosen | {
            "terms": terms,
            "due": due[kept],
            "since": since[kept],
            "connections": records[kept],
        }

    def _notable(self, seen: Observations, ranked: Ranked) -> dict[str, NDArray[Any]]:
        """The rows that are at least weak, with or without their context.

        Those that their context excuses are kept so that a user can ask why they gave no alert.
        """
        evidence = ranked.evidence
        alone = ranked.terms[ranked.layout.behaviours].sum(axis=0) / self.nats
        if not len(places := np.flatnonzero(np.maximum(ranked.scores, alone) >= WEAK)):
            return {}
        rows, kind = ranked.rows[places], KIND_NAMES.index(evidence.kind)
        subject, newness = _subjects(seen, evidence, rows)
        about = seen.pair if evidence.about is None else evidence.about
        return {
            "row": rows,
            "part": np.full(len(rows), id(ranked)),
            "place": places,
            "kind": np.full(len(rows), kind, np.uint8),
            "score": ranked.scores[places],
            "finding": mix(seen.key[rows], about[rows], _key_of(evidence.kind)),
            "subject": subject,
            "subject_newness": newness,
            "sibling": (seen.pair if evidence.sibling is None else evidence.sibling)[rows],
            "usual": np.zeros(len(rows)) + (0 if evidence.usual is None else evidence.usual[rows]),
        }


@cache
def _key_of(kind: str) -> Keys:
    return text_keys(pl.Series([kind]))


def _subjects(seen: Observations, evidence: Evidence, rows: Integers) -> tuple[Keys, Floats]:
    """What other hosts may have in common with each finding, and how new that is to the network.

    Outside it is the peer, and inside the service, or the port if nobody used that before. What
    other hosts use as a matter of course is nobody's subject: a theft from the file server has
    nothing to do with another host's alert about it.
    """
    if evidence.subject is not None:
        given = evidence.subject_newness
        return evidence.subject[rows], np.zeros(len(rows)) if given is None else given[rows]
    familiar, inside = seen.familiar, seen.internal[rows]
    peer, port = seen.peer[rows], seen.port[rows]
    new_port = familiar.port_newness[rows] > 0
    new_port &= ~seen.administration[rows]
    subjects = np.where(inside, np.where(new_port, mix(port, inside), mix(peer, port)), peer)
    newness = np.where(inside, familiar.service_newness[rows], familiar.server_newness[rows])
    others = np.where(inside, familiar.other_service_clients[rows], familiar.other_clients[rows])
    routine = (others > 0) & (newness == 0)
    if familiar.hindsight and evidence.kind == "beacon":
        routine &= inside  # A hunt lists a service that many hosts poll once, and not for each.
    if familiar.hindsight and evidence.kind == "burst":
        routine |= inside  # A hunt has weak leads too, and other users of a login are no guessers.
    return np.where(routine, seen.pair[rows], subjects), newness


def named_terms(nats: Sequence[float]) -> dict[str, float]:
    """The `terms` of a row by name, without those that round to nothing."""
    given = compress(zip(TERM_NAMES, nats, strict=True), nats)
    return {name: rounded for name, value in given if (rounded := round(value, 2))}


def findings_of(rows: pl.DataFrame) -> pl.DataFrame:
    """The latest state of each finding among these rows, as the history keeps it."""
    latest = rows.filter("due") if len(rows) and "host" in rows else None
    if latest is None or latest.is_empty():
        return _HISTORY_COLUMNS.to_frame()
    nats = latest["terms"].to_numpy().astype(float).round(2)  # findings by terms
    names = pl.Series(TERM_NAMES).gather(np.tile(np.arange(len(TERM_NAMES)), len(nats)))
    every = pl.DataFrame({"name": names, "value": nats.ravel()}).to_struct().reshape(nats.shape)
    terms = every.arr.to_list().list.filter(pl.element().struct.field("value") != 0)
    return latest.with_columns(
        id=pl.Series([f"{key:016x}" for key in latest["finding"]]),
        address=HOST_ADDRESS,
        first="since",
        last="clock",
        terms=terms,
    )[_HISTORY_COLUMNS.names()].cast(_HISTORY_COLUMNS)


_HISTORY_COLUMNS = pl.Schema(
    {
        **dict.fromkeys(
            ("id", "kind", "host", "address", "peer", "port", "direction"), pl.String()
        ),
        **dict.fromkeys(("first", "last", "score"), pl.Float64()),
        "connections": pl.Int64(),
        "allowed": pl.Boolean(),
        "terms": pl.List(pl.Struct({"name": pl.String(), "value": pl.Float64()})),
    }
)


@compiled
def _due(
    reports: Rows,
    slots: Integers,
    fresh: Flags,
    starts: Floats,
    clocks: Floats,
    scores: Floats,
    quiet: Floats,
) -> tuple[Flags, Floats, Integers]:
    """Which rows are reports, since when each one's finding has gone on, and its records so far."""
    due, since = np.zeros(len(slots), np.bool_), np.empty(len(slots))
    records = np.empty(len(slots), np.int64)
    for row in range(len(slots)):
        report, score, clock = reports[slots[row]], scores[row], clocks[row]
        anew = fresh[row] or abs(clock - report["last"]) > quiet[row]
        if anew:
            report["since"], report["records"] = starts[row], 0
        report["last"] = clock
        report["records"] += 1
        since[row], records[row] = report["since"], report["records"]
        risen = score >= report["score"] + REPORTED_RISE or score >= 1 > report["score"]
        if anew or risen or abs(clock - report["reported"]) >= HOUR:
            due[row], report["reported"], report["score"] = True, clock, score
    return due, since, records
