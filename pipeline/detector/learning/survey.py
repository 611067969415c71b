"""A survey ranks a whole period against itself. It is what a hunt and a training have in common.

The first pass measures every record, and so learns who talks to whom and how much is usual. The
second ranks every record with that knowledge, as `detect` does with a model's.
"""

import math
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import islice, starmap
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from pipeline.ahead import ahead
from pipeline.alerts.correlation.routing import Thresholds
from pipeline.alerts.grouper import BatchContext, Grouper
from pipeline.alerts.levels import score
from pipeline.alerts.settings import AlertSettings
from pipeline.alerts.state import AlertState, ModelInfo
from pipeline.arrays import Flags
from pipeline.columns import extended
from pipeline.detector.learning.census import census
from pipeline.detector.learning.period import SERVICE, Period
from pipeline.detector.policy.contacts import ENDS, contacts_of, facts
from pipeline.detector.settings import DetectorSettings
from pipeline.detector.tracking.description import Description
from pipeline.detector.tracking.tracker import Tracker
from pipeline.ranking.batch import Policy, Scores, rank
from pipeline.ranking.weights import WEAK
from pipeline.relations import Relations
from pipeline.signals.behaviour import Behaviour, measure
from pipeline.signals.observations import Observations
from pipeline.spool import Spool

FINDINGS_A_LEAD = 8  # Many findings share a cause, so this many are grouped for each lead wanted.
RANKED_AT_ONCE = 17_000  # records, whose terms take about 2 KB each
HOSTILE_KINDS = ("scan", "burst")  # Their records are left out when the states are learned.


@dataclass(frozen=True)
class Survey:
    sensor: str
    period: Period
    relations: Relations  # with hindsight
    flagged: pl.DataFrame  # the contacts of the records that were flagged
    hostile: Flags  # for each record: it is part of a scan or a flood
    findings: Spool
    policy: Policy

    @classmethod
    def of(cls, flows: Spool, settings: DetectorSettings, policy: Policy) -> Self:
        """Survey identified flows. Close the result's `findings` afterwards."""
        period = Period.of(batch["ts"].to_numpy() for batch in flows.batches(["ts"]))
        without_verdicts = replace(policy, allow=None, confirmed=None, indicators=None)
        measured = _measured(flows, settings, Relations(), without_verdicts)
        relations = period.with_hindsight(census(_all_contacts(*each[:2]) for each in measured))

        findings, flagged, hostile = Spool(), list[pl.DataFrame](), list[Flags]()
        for ranked in _ranked(flows, settings, relations, policy):
            # An alert takes its samples batch by batch, so the findings of one stay together.
            if found := [each.findings for each in ranked if len(each.findings)]:
                findings.append(pl.concat(found, how="diagonal_relaxed"))
            flagged += (each.flagged for each in ranked)
            hostile += (each.hostile for each in ranked)
        sensor = next(iter(flows))["sensor"][0]
        return cls(
            sensor, period, relations, pl.concat(flagged), np.concatenate(hostile), findings, policy
        )

    def as_baseline(self) -> Relations:
        """The relations for a model. Those that were flagged here are no witnesses for others,
        unless their service is a standing one, such as a chat that the whole office polls."""
        table = self.relations.table.with_columns(trained=True, flagged=pl.lit(None, pl.Float64))
        trained = replace(self.relations, table=table, hindsight=False)
        standing = self.period.standing_services(self.relations)
        flagged = self.flagged.join(standing, SERVICE, how="anti", nulls_equal=True)
        return trained.merged(flagged, baseline=False)

    def leads(
        self, top: int, on_findings: Callable[[pl.DataFrame], object] | None = None
    ) -> list[AlertState]:
        """The causes, the strongest first. At least the `top` ones are there, if so many are."""
        thresholds = Thresholds(self._weakest_lead(top), WEAK, None, frozenset(self.policy.ignored))
        context = BatchContext(
            ModelInfo(0, self.sensor, False, 1.0), thresholds, self.relations.table
        )
        grouper = Grouper(AlertSettings(max_open_alerts=FINDINGS_A_LEAD * top + 5000))
        states: dict[str, AlertState] = {}
        for findings in self.findings:
            states |= {state.id: state for state in grouper.group(findings, context)}
            if on_findings:
                on_findings(findings)
        kept = (state for state in states.values() if not state.merged_into)
        return sorted(kept, key=lambda state: (-score(state), state.id))

    def _weakest_lead(self, top: int) -> float:
        """Weaker findings still count in crowds, chains and intrusions, but begin no lead."""
        peaks = [
            rows.filter(~pl.col("allowed")).group_by("subject").agg(pl.max("score"))
            for rows in self.findings.batches(["subject", "score", "allowed"])
        ]
        if not peaks:
            return WEAK
        scores = pl.concat(peaks).group_by("subject").max()["score"].sort(descending=True)
        enough = FINDINGS_A_LEAD * top
        return min(max(scores[enough], WEAK), 1.0) if enough < len(scores) else WEAK


class _Ranked(NamedTuple):
    findings: pl.DataFrame
    flagged: pl.DataFrame  # contacts
    hostile: Flags


def _ranked(
    flows: Spool, settings: DetectorSettings, relations: Relations, policy: Policy
) -> Iterator[list[_Ranked]]:
    """For each batch, the results of its slices."""

    def of(seen: Observations, behaviour: Behaviour, malicious: Flags) -> _Ranked:
        scores = rank(seen, behaviour, None, relations, policy, malicious, every_from=WEAK)
        places = np.flatnonzero(scores.flagged & (scores.reported | np.isinf(seen.silence)))
        flagged = _contacts(seen, behaviour, scores.flagged, places)
        return _Ranked(scores.findings, flagged, _is_hostile(scores))

    counts = [math.ceil(len(batch) / RANKED_AT_ONCE) for batch in flows.batches(["ts"])]
    slices = (part for batch in flows for part in batch.iter_slices(RANKED_AT_ONCE))
    with closing(_measured(slices, settings, relations, policy)) as measured:
        yield from ([*starmap(of, islice(measured, count))] for count in counts)


def _measured(
    flows: Iterable[pl.DataFrame], settings: DetectorSettings, relations: Relations, policy: Policy
) -> Generator[tuple[Observations, Behaviour, Flags], None, None]:
    tracker = Tracker(settings)
    for batch, description in ahead((batch, Description.of(batch)) for batch in flows):
        seen, malicious = tracker.observe(
            batch, relations, policy, relations.hindsight, description
        )
        yield seen, measure(seen), malicious


def _all_contacts(seen: Observations, behaviour: Behaviour) -> pl.DataFrame:
    places = np.flatnonzero(~seen.incidental)
    contacts = _contacts(seen, behaviour, np.zeros(len(seen), bool), places)
    return contacts.with_columns(connections=seen.opens[places].astype(np.float32))


def _contacts(
    seen: Observations, behaviour: Behaviour, flagged: Flags, places: np.ndarray
) -> pl.DataFrame:
    known = facts(seen, behaviour, flagged, places)
    return contacts_of(extended(seen.records[ENDS][places], clock=seen.clock[places], **known))


def _is_hostile(scores: Scores) -> Flags:
    nothing = np.zeros(len(scores.score))
    hostile: Flags = (
        np.max([scores.by_kind.get(kind, nothing) for kind in HOSTILE_KINDS], axis=0) >= 1
    )
    return hostile
