"""Findings become alerts: one for each cause, whatever hosts it touches."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from pipeline.alerts import storage
from pipeline.alerts.chain import HostChain
from pipeline.alerts.correlation.chains import Chains, Linked
from pipeline.alerts.correlation.intrusions import Story
from pipeline.alerts.correlation.paths import usual_path
from pipeline.alerts.correlation.routing import Routed, Router, Thresholds
from pipeline.alerts.correlation.sweeps import Sweeps
from pipeline.alerts.ecs import Alert
from pipeline.alerts.revisions import Revisions
from pipeline.alerts.sentences import sentence, why_faded
from pipeline.alerts.settings import AlertSettings
from pipeline.alerts.state import AlertState, ModelInfo, Stage
from pipeline.alerts.summaries import Summary, summarise, summary_of_one
from pipeline.kinds import KINDS

# Explaining a record is slow, so a slightly higher score is not worth it.
MIN_RISE_FOR_NEW_EXAMPLE = 0.5


@dataclass(frozen=True)
class BatchContext:
    """What the grouper needs of the version that ranked a batch."""

    model: ModelInfo
    thresholds: Thresholds
    relations: pl.DataFrame
    explain: Callable[[pl.DataFrame], list[dict[str, Any]]] | None = None


@dataclass
class _Round:
    """What one call of `group` was given, and the alerts that it has changed so far."""

    context: BatchContext
    changed: dict[str, AlertState] = field(default_factory=dict)


class Grouper:
    def __init__(self, settings: AlertSettings) -> None:
        self._alerts, self._chains, self._sweeps = Revisions(settings), Chains(), Sweeps()
        self._router = Router(settings.max_open_alerts, settings.storm_rate)
        self._memories = self._router.memories.copy()
        self._memories |= {"chains": self._chains.memory, "sweeps": self._sweeps.memory}

    def add(
        self, findings: pl.DataFrame, context: BatchContext, now: float, backlog: bool
    ) -> list[Alert]:
        """Take rows of findings, and return the revisions that are now due."""
        changed = self.group(findings, context)
        for state in changed:
            state.backlog = backlog
        return self._alerts.after_changes(changed, now)

    def group(self, findings: pl.DataFrame, context: BatchContext) -> list[AlertState]:
        """Take rows of findings, and return the alerts that they have changed."""
        if findings.is_empty() or (findings := self._sweeps.scored(findings)).is_empty():
            return []
        this, routed = _Round(context), self._router.route(findings, context.thresholds)
        self._extend(this, findings, routed)
        for linked in self._chains.add(routed.hops):
            self._join_chain(this, linked)
        for story in routed.stories.values():
            self._write_intrusion(this, story)
        for id, finding in routed.fading:
            state = self._state_of(id)
            if state and finding["clock"] - state.last_clock >= KINDS["novel"].quiet:
                state.faded = why_faded(state, finding)
        return list(this.changed.values())

    def tick(self, now: float, event_clock: float | None = None) -> list[Alert]:
        """Close the alerts that have ended, and send the updates that were held back."""
        return self._alerts.tick(now, event_clock)

    def flush(self, now: float) -> list[Alert]:
        """Close every alert, at the end of the input."""
        return self._alerts.flush(now)

    def dump(self) -> bytes:
        memories = {name: memory.dump() for name, memory in self._memories.items()}
        return storage.pack(self._alerts.dump(), [], memories)

    def changes(self) -> bytes:
        """What has changed since the last call."""
        states, forgotten = self._alerts.changes()
        memories = {name: memory.changes() for name, memory in self._memories.items()}
        changed = states or forgotten or any(memories.values())
        return storage.pack(states, forgotten, memories) if changed else b""

    def apply(self, packed: bytes) -> None:
        """Take in a dump, or changes."""
        if not packed:
            return
        for stored in storage.unpack(packed):
            self._alerts.apply(stored.runs, stored.forgotten)
            for name, entries in stored.memories.items():
                if name in self._memories:
                    self._memories[name].apply(entries)

    def _state_of(self, id: int) -> AlertState | None:
        return self._alerts.get(_hex_id(self._router.causes.current(id)))

    def _extend(self, this: _Round, findings: pl.DataFrame, routed: Routed) -> None:
        parts: dict[str, list[Summary]] = {}
        for part in summarise(findings, routed.alerts) if routed.alerts.any() else ():
            state = self._add_summary(this, part)
            state.storm |= part.alert in routed.storms
            state.threshold = routed.budget_thresholds.get(part.alert, state.threshold)
            state.crowd_nats = max(state.crowd_nats, routed.crowd_nats.get(part.alert, 0))
            parts.setdefault(state.id, []).append(part)
        for id, finding in routed.entered:
            if (entered := self._state_of(id)) and "since" in finding:
                entered.backdate(finding)
        for id, finding in routed.gathered:
            self._add_summary(this, summary_of_one(id, finding))
        # Explain now: the version that flagged these records will not be at hand later.
        states = (this.changed[id] for id in parts)
        better = [
            (state, new) for state in states if (new := _better_example(state, parts[state.id]))
        ]
        examples, explain = findings[[part.peak_row for _, part in better]], this.context.explain
        explanations = explain(examples) if better and explain else [{}] * len(better)
        for (state, part), explanation in zip(better, explanations, strict=True):
            state.example, state.example_kind = part.activity.peak, part.activity.kind
            state.explanation, state.model = explanation, this.context.model

    def _add_summary(self, this: _Round, part: Summary) -> AlertState:
        """Add a summary to its alert, and make that alert if it is new."""
        id, first = _hex_id(self._router.causes.current(part.alert)), part.activity.first
        state = self._alerts.get(id)
        if state is None:
            state = AlertState(id, first["entity"], this.context.model, first["number"], part.ends)
            state.example, state.example_kind = part.activity.peak, None
        this.changed[id] = self._alerts.put(state)
        state.extend(part)
        # A merged alert gets records only once the router has forgotten the merge.
        state.merged_into = None
        return state

    def _merge(self, this: _Round, absorbed: int, id: int) -> None:
        gone, state = self._state_of(absorbed), self._state_of(id)
        if gone and state and gone is not state:
            self._router.causes.merged[int(gone.id, 16)] = int(state.id, 16)
            self._alerts.merge(gone, state)
            this.changed |= {gone.id: gone, state.id: state}

    def _join_chain(self, this: _Round, linked: Linked) -> None:
        """Make one alert of a chain's hops, under the id of the one that began first."""
        if linked.score < this.context.thresholds.to_open:
            return
        states = {}
        # Hops that are all on one new port may be the first of a rollout, and stay with that.
        alike = len({hop.finding["subject"] for hop in linked.hops}) == 1
        for hop in linked.hops:
            alert = hop.alert or (self._router.causes.shared(hop.finding) if alike else 0)
            state = self._state_of(alert) if alert else None
            # A scan or a crowd touches many hosts, so a chain through it is an alert of its own.
            if state is None or (
                not (state.chain or alike) and (state.is_crowd or "scan" in state.activities)
            ):
                state = self._add_summary(this, summary_of_one(hop.id, hop.finding))
                self._router.causes.enter(hop.finding, hop.id)
                hop.alert = hop.id
                self._chains.memory[hop.id] = hop
            states[state.id] = state
        first, *others = sorted(states.values(), key=lambda state: (state.began, state.id))
        for other in others:
            self._merge(this, int(other.id, 16), int(first.id, 16))
        this.changed[first.id], path = first, [hop.finding for hop in linked.path]
        chain = HostChain(
            [hop.step for hop in linked.path], linked.surprise, linked.score, [], path
        )
        first.take_chain(chain)
        if first.chain is chain:
            ends = path[0]["host"], path[-1]["peer"]
            chain.usual = usual_path(this.context.relations, ends, path[0]["ts"])

    def _write_intrusion(self, this: _Round, story: Story) -> None:
        """An intrusion is written anew from its steps each time, and keeps its id."""
        id, *absorbed = story.ids
        parts = [summary_of_one(id, step.finding) for step in story.steps]
        for part, step in zip(parts, story.steps, strict=True):
            part.activity.start = step.began
        state = self._add_summary(this, parts[0])
        for other in absorbed:
            self._merge(this, other, id)
        stages = [
            Stage(
                part.activity.kind,
                step.finding,
                step.began,
                sentence(part.activity),
                _hex_id(self._router.causes.current(step.alert)) if step.alert else None,
            )
            for part, step in zip(parts, story.steps, strict=True)
        ]
        state.replace_stages(parts, stages, story.added_nats)


def _hex_id(id: int) -> str:
    return f"{id:016x}"


def _better_example(state: AlertState, parts: list[Summary]) -> Summary | None:
    """The new summary, if any, whose top record shows the main activity better than the example."""
    main = state.ranked[0].kind
    part = next((part for part in parts if part.activity.kind == main), None)
    if part is None or state.example_kind != main:
        return part
    return (
        part
        if part.activity.peak["score"] > state.example["score"] + MIN_RISE_FOR_NEW_EXAMPLE
        else None
    )
