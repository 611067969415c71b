"""Flagged and watched records become alerts: one for each cause, whatever hosts it touches."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pipeline.alerts import storage
from pipeline.alerts.chain import HostChain
from pipeline.alerts.correlation.chains import LEAST, Chains, Linked
from pipeline.alerts.correlation.crowds import Routed, Router
from pipeline.alerts.correlation.cues import SCAN, cues
from pipeline.alerts.correlation.gatherings import Quorum
from pipeline.alerts.correlation.paths import usual_path
from pipeline.alerts.ecs import Alert
from pipeline.alerts.revisions import Revisions
from pipeline.alerts.run import ModelInfo, Run
from pipeline.alerts.settings import AlertSettings
from pipeline.alerts.summaries import Summary, summarise, summary_of_one
from pipeline.signals import hop

BETTER = 0.5  # in score: worth the cost of a new explanation
NO_PATH: dict[str, list[Any]] = {"observed": [], "most_probable": []}


@dataclass(frozen=True)
class Context:
    """What the grouper needs of the version that scored a batch."""

    model: ModelInfo
    explain: Callable[[pl.DataFrame], list[dict[str, Any]]]
    quorums: dict[int, Quorum]
    relations: pl.DataFrame | None  # None switches the search for chains off


@dataclass
class _Round:
    """One call of `add`."""

    context: Context
    changed: dict[str, Run] = field(default_factory=dict)


class Grouper:
    def __init__(self, settings: AlertSettings) -> None:
        self._alerts, self._chains = Revisions(settings), Chains()
        self._router = Router(settings.max_open_alerts, settings.storm_rate)
        self._memories = self._router.memories | {"hops": self._chains.memory}

    def add(
        self,
        records: pl.DataFrame,
        kinds: NDArray[np.uint8],
        context: Context,
        now: float,
        backlog: bool,
    ) -> list[Alert]:
        """Take records that are flagged or watched, with their places in KIND_NAMES."""
        this, model = _Round(context), context.model
        if model.has_hosts:
            routed = self._router.route(cues(records, kinds, model.threshold), context.quorums)
        else:
            routed = Routed(records["episode"].to_numpy(), kinds)
        self._extend(this, records, routed)
        for id, gathered in routed.gathered:
            this.changed[_text(id)].backdate(*gathered)
        for absorbed, id in routed.merges:
            self._merge(this, absorbed, self._router.current(id))
        if model.has_hosts and context.relations is not None:
            hops = (records["watched"] & ~records["settled"] & (records["hop"] > 0)).to_numpy()
            # A scan touches many hosts, so a chain that begins with it is an alert of its own.
            alerts = routed.ids * (routed.kinds != SCAN)
            for linked in self._chains.add(records.filter(hops), alerts[hops]):
                self._join(this, linked, context.relations)
        for run in this.changed.values():
            run.backlog = backlog
        return self._alerts.heard(this.changed.values(), now)

    def tick(self, now: float, event_clock: float | None = None) -> list[Alert]:
        """Close the runs that have ended, and send the updates that were held back."""
        return self._alerts.tick(now, event_clock)

    def flush(self, now: float) -> list[Alert]:
        """Close every run, at the end of the input."""
        return self._alerts.flush(now)

    def dump(self) -> bytes:
        memories = {name: memory.dump() for name, memory in self._memories.items()}
        return storage.pack(self._alerts.dump(), [], memories)

    def changes(self) -> bytes:
        """What has changed since the last call."""
        runs, forgotten = self._alerts.changes()
        memories = {name: memory.changes() for name, memory in self._memories.items()}
        changed = runs or forgotten or any(memories.values())
        return storage.pack(runs, forgotten, memories) if changed else b""

    def apply(self, packed: bytes) -> None:
        """Take in a dump, or changes."""
        if not packed:
            return
        for stored in storage.unpack(packed):
            self._alerts.apply(stored.runs, stored.forgotten)
            for name, entries in stored.memories.items():
                self._memories[name].apply(entries)

    def _extend(self, this: _Round, records: pl.DataFrame, routed: Routed) -> None:
        if not len(rows := np.flatnonzero(routed.ids)):
            return
        model = this.context.model
        # A watched record that has met a quorum counts as just flagged.
        scores = np.fmax(records["score"].to_numpy(), model.threshold)
        records = records.with_columns(episode=routed.ids, score=scores)
        parts: dict[str, list[Summary]] = {}
        for part in summarise(records, routed.kinds, rows):
            run = self._take(this, part)
            run.storm |= part.episode in routed.storms
            parts.setdefault(run.id, []).append(part)

        # Explain now: the version that flagged these records will not be at hand later.
        runs = (this.changed[id] for id in parts)
        better = [(run, new) for run in runs if (new := _better_example(run, parts[run.id]))]
        examples = records[[part.peak_row for _, part in better]]
        explanations = this.context.explain(examples) if better else []
        for (run, part), explanation in zip(better, explanations, strict=True):
            run.example, run.example_kind = part.activity.peak, part.activity.kind
            run.explanation, run.model = explanation, model

    def _take(self, this: _Round, part: Summary) -> Run:
        id, opener = _text(part.episode), part.activity.first["number"]
        new = Run(id, part.entity, this.context.model, opener, part.ends)
        run = this.changed[id] = self._alerts.get(id) or self._alerts.put(new)
        run.extend(part)
        run.merged_into = None  # if it was, the router has forgotten that, and it goes on alone
        return run

    def _merge(self, this: _Round, absorbed: int, id: int) -> None:
        gone, run = self._alerts.get(_text(absorbed)), self._alerts.get(_text(id))
        if gone and run:
            self._alerts.merge(gone, run)
            this.changed |= {gone.id: gone, run.id: run}

    def _join(self, this: _Round, linked: Linked, relations: pl.DataFrame) -> None:
        """Make one alert of a chain's hops, under the id of the one that began first."""
        threshold, runs = this.context.model.threshold, {}
        for each in linked.hops:
            id = self._router.current(each.alert)
            run = self._alerts.get(_text(id)) if id and not self._router.is_shared(id) else None
            formed = max(each.record["clock"], linked.hops[1].record["clock"])
            if run is None or _was_scanning(run, formed):
                id = each.alert = each.id
                self._chains.memory[id] = each
                record = each.record | {"score": max(each.record["score"], threshold)}
                ends = record["clock"] + hop.RETURNS_WITHIN
                run = self._take(this, summary_of_one(id, record, hop.LATERAL.name, ends))
                run.example, run.example_kind = record, hop.LATERAL.name
                signals = [{"name": hop.PATH_SEARCH, "share": 1.0}]
                run.explanation = {"signals": signals, "features": [], "path": NO_PATH}
            runs[id] = run
        ids = sorted(runs, key=lambda id: (runs[id].began, id))
        self._router.join(ids)
        for absorbed in ids[1:]:
            self._merge(this, absorbed, ids[0])

        run = this.changed[_text(ids[0])] = runs[ids[0]]
        score = threshold * linked.surprise / LEAST
        chain = HostChain([each.step for each in linked.path], linked.surprise, score, [])
        run.take_chain(chain)
        if run.chain is chain:
            ends_of_path = chain.hosts[0], chain.hosts[-1]
            chain.usual = usual_path(relations, ends_of_path, chain.steps[0].time)


def _was_scanning(run: Run, clock: float) -> bool:
    """A scan's first hops are flagged as hops, but it keeps its own alert and its name."""
    scan = run.activities.get("scan")
    return run.chain is None and scan is not None and scan.first["clock"] <= clock


def _text(id: int) -> str:
    return f"{id:016x}"


def _better_example(run: Run, parts: list[Summary]) -> Summary | None:
    """The new part whose peak shows the run's main activity better than its example."""
    main = run.ranked[0].kind
    part = next((part for part in parts if part.activity.kind == main), None)
    if part is None or run.example_kind != main:
        return part
    return part if part.activity.peak["score"] > run.example["score"] + BETTER else None
