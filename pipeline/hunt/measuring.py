"""The detector's signals with no baseline: each relation is judged against all the others."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pipeline.alerts.kinds import with_own_peers
from pipeline.arrays import Flags, Floats, Integers
from pipeline.columns import extended
from pipeline.detector.evidence import CAUSES, measure, weigh
from pipeline.detector.model.baseline import Baseline
from pipeline.detector.model.version import Model
from pipeline.detector.policy.threshold import Calibration
from pipeline.detector.settings import DetectorSettings
from pipeline.detector.tracking.tracker import Tracker
from pipeline.hsmm import Hsmm
from pipeline.keys import Keys, mix, text_keys
from pipeline.markov import TransitionCounts
from pipeline.relations import Familiarity, Relations
from pipeline.relations.lookup import Lookup
from pipeline.signals.interface import Signal
from pipeline.signals.observations import Durations, Observations
from pipeline.signals.registry import QUOTED, SIGNALS
from pipeline.states.contexts import Contexts
from pipeline.states.encoding import Encoding

# The others say that traffic is unlike a baseline's, and a hunt has none.
HUNTING = tuple(name for name, signal in SIGNALS.items() if signal.judges and signal.kind.specific)
RETRY = 900.0  # seconds; a channel that has been silent for longer is used afresh

Wanted = Callable[[Signal[Any], Floats, Keys], Flags]  # given each record's strength and lead


class _LeftOut(Familiarity):
    """What a memory of the whole period would know, had it not seen this one relation."""

    def _is_new(self, lookup: Lookup, places: Integers) -> Flags:
        new: Flags = lookup["known_from"][places] > -np.inf  # all but what is routine
        return new

    def of_client(self, fact: str) -> NDArray[Any]:
        values = super().of_client(fact)
        return np.maximum(values, 1) - 1 if fact == "outside_peers" else values


@dataclass(frozen=True)
class _Hindsight(Model):
    def familiarity(self, client: Keys, server: Keys, port: Keys, clock: Floats) -> Familiarity:
        return _LeftOut(self.relations.index, True, client, server, port, clock)


def hindsight_model(sensor: str, relations: Relations, settings: DetectorSettings) -> Model:
    """A model that knows who talks to whom and nothing else: all traffic is in its one state."""
    state, nothing, certain = np.zeros(1, np.int64), np.empty(0, np.float32), np.ones((1, 1))
    return _Hindsight(
        version=0,
        settings=settings,
        encoding=Encoding(sensor, nothing, {}),
        contexts=Contexts(state, nothing, nothing, nothing),
        merged={},
        next_state=1,
        counts=TransitionCounts.empty(),
        durations=Durations(Hsmm(certain[0], certain, certain, certain), state, 0),
        baseline=Baseline.unfitted(np.ones(1)),
        calibration=Calibration({}, 0.0),
        age=0.0,
        findings=[],
        relations=relations,
    )


def evidence(model: Model, flows: Iterable[pl.DataFrame], wanted: Wanted) -> Iterator[pl.DataFrame]:
    """One row for each identified flow and each signal for which it is `wanted`.

    It gains the signal as its `cause`, the strength as its `score`, the `lead` that it belongs to,
    whether that is `about_peer`, and what an alert quotes.
    """
    tracker = Tracker(model)
    signals = [model.baseline.signals[name] for name in HUNTING]
    for batch in flows:
        seen = tracker.observe(model, extended(batch, state=np.zeros(len(batch), np.int64)))
        weighed = weigh(measure(signals, seen, has_hosts=True), seen, {}, model.silent_signals)
        quoted: dict[str, Any] = {
            name: np.zeros(len(batch)) for name in QUOTED if name not in batch
        }
        quoted |= weighed.measured(quoted) | {
            "peer_clients": seen.familiar.other_clients,
            "peer_first_seen": pl.Series(seen.familiar.server_first_seen, nan_to_null=True),
        }
        afresh = seen.silence > RETRY
        records = extended(
            batch,
            number=seen.number,
            clock=seen.clock,
            began=seen.end - seen.lasted,
            ended=seen.end,
            answered=~seen.unanswered,
            afresh=afresh,
            **quoted,
        )
        parts = []
        for signal, measures in weighed.readings:
            strength = weighed.evidence[signal.name]
            leads = _leads(seen, signal, signal.advise(measures, strength).subject)
            # A scan is told by the places that it reaches, and not by the retries at one of them.
            told = afresh | (not signal.kind.of_host)
            found = np.flatnonzero(wanted(signal, strength, leads) & told)
            cause = CAUSES.gather(np.full(len(found), list(SIGNALS).index(signal.name)))
            own = {"score": strength, "lead": leads, "about_peer": leads == seen.peer}
            parts.append(
                extended(records[found], cause=cause, **{n: v[found] for n, v in own.items()})
            )
        yield with_own_peers(pl.concat(parts))


def _leads(seen: Observations, signal: Signal[Any], subject: Keys | None) -> Keys:
    """A lead is about a host and one peer, or about the host alone where a scan is."""
    if signal.kind.of_host:
        return seen.key
    if signal.kind.peer:
        return mix(seen.key, text_keys(seen.records[signal.kind.peer]))
    # Whoever floods or guesses from outside, it is one attack on that port.
    peers = np.where(seen.inbound & signal.hostile, mix(seen.key, seen.port), seen.peer)
    return peers if subject is None else np.where(subject != 0, subject.astype(np.uint64), peers)
