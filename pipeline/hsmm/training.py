"""Segmental K-means: alternate the best segmentation with re-estimation from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pipeline.arrays import Floats, Integers
from pipeline.hsmm.grouping import group_symbols
from pipeline.hsmm.model import Hsmm, emission_columns
from pipeline.hsmm.segmentation import segment_joined

PSEUDOCOUNT = 0.5  # for each first state, transition, end of a stay and continuation
TOLERANCE = 1e-4  # nats per symbol; an iteration that gains less is the last
BLUR = 0.3  # the share of emissions that all states have in common in the blurred start
BLURRED_HAZARD = 0.2


@dataclass(frozen=True)
class Training:
    model: Hsmm
    objective: tuple[float, ...]  # per iteration: ln P(symbols, best stays) + ln prior
    converged: bool  # false if the iterations ran out first


def train(
    sequences: Sequence[ArrayLike],
    symbols: int,
    *,
    states: int = 6,
    max_duration: int = 8,
    iterations: int = 15,
    seed: int = 0,
) -> Training:
    """Fit a model to sequences of the symbols 0 to `symbols` - 1.

    Pseudocounts keep every symbol, transition and duration possible. They act as a prior whose
    logarithm is part of the objective, so neither step of an iteration can lower it. The
    optimum is local, and states that emit much the same symbols are not told apart.
    """
    if states < 2 or min(symbols, max_duration, iterations) < 1:
        raise ValueError("training needs 2 states, and at least 1 symbol, duration and iteration")
    lengths = np.array([np.size(sequence) for sequence in sequences], np.int64)
    if not lengths.any():
        raise ValueError("there are no symbols to train on")
    columns = emission_columns(np.concatenate(sequences), symbols)
    bounds = np.append(0, np.cumsum(lengths[lengths > 0]))
    follows = np.delete(np.arange(len(columns)), bounds[:-1])

    groups = group_symbols(columns, follows, states, np.random.default_rng(seed))
    corpus = _Corpus(columns, bounds, follows, symbols, states, max_duration)

    # Two starts. The sharp one takes each run of a group for a stay, and so keeps quick
    # alternations. The blurred one reads a stray symbol as noise within a longer stay.
    sharp = corpus.estimate(groups, _ages(groups, bounds))
    overall = _emission(np.zeros_like(groups), columns, 1, symbols)
    blurred = Hsmm(
        initial=np.full(states, 1 / states),
        transition=_shares(1 - np.eye(states)),
        hazard=np.full((states, max_duration), BLURRED_HAZARD),
        emission=(1 - BLUR) * sharp.emission + BLUR * overall,
    )
    runs = (corpus.improve(start, iterations) for start in (sharp, blurred))
    return max(runs, key=lambda run: run.objective[-1])


@dataclass(frozen=True)
class _Corpus:
    """The training sequences joined end to end, and the size of the model to fit."""

    columns: Integers
    bounds: Integers  # sequence s is columns[bounds[s]:bounds[s + 1]]
    follows: Integers  # the records that have a predecessor in their own sequence
    symbols: int
    states: int
    max_duration: int

    def improve(self, model: Hsmm, iterations: int) -> Training:
        stays = segment_joined(model, self.columns, self.bounds)
        least_gain = TOLERANCE * len(self.columns)
        objective: list[float] = []
        for _ in range(iterations):
            model = self.estimate(stays.states, stays.ages)
            stays = segment_joined(model, self.columns, self.bounds)
            objective.append(stays.log_probability + _log_prior(model))
            if len(objective) > 1 and objective[-1] - objective[-2] < least_gain:
                return Training(model, tuple(objective), converged=True)
        return Training(model, tuple(objective), converged=False)

    def estimate(self, path: Integers, ages: Integers) -> Hsmm:
        """The most probable model given these stays. A sequence's end does not end a stay."""
        states, explicit, follows = self.states, self.max_duration, self.follows
        source, target = path[follows - 1], path[follows]
        age = np.minimum(ages[follows - 1], explicit) - 1
        ended = ages[follows] == 1
        reached = _count(source, age, states, explicit)
        ends = _count(source[ended], age[ended], states, explicit)
        moves = _count(source[ended], target[ended], states, states)
        return Hsmm(
            initial=_shares(np.bincount(path[self.bounds[:-1]], minlength=states) + PSEUDOCOUNT),
            transition=_shares(moves + PSEUDOCOUNT * (1 - np.eye(states))),
            hazard=(ends + PSEUDOCOUNT) / (reached + 2 * PSEUDOCOUNT),
            emission=_emission(path, self.columns, states, self.symbols),
        )


def _ages(path: Integers, bounds: Integers) -> Integers:
    """Each record's place in its run of one state, from 1."""
    begins = np.diff(path, prepend=-1) != 0
    begins[bounds[:-1]] = True
    places = np.arange(len(path))
    return places + 1 - np.maximum.accumulate(places * begins)


def _emission(path: Integers, columns: Integers, states: int, symbols: int) -> Floats:
    """Each state gets one imaginary symbol, spread evenly over the columns."""
    return _shares(_count(path, columns, states, symbols + 1) + 1 / (symbols + 1))


def _log_prior(model: Hsmm) -> float:
    """The log probability of the imaginary events behind the pseudocounts."""
    moves = model.transition[~np.eye(model.states, dtype=bool)]
    tables = (model.initial, moves, model.hazard, 1 - model.hazard)
    events = PSEUDOCOUNT * sum(np.log(table).sum() for table in tables)
    return float(events + np.log(model.emission).mean(axis=1).sum())


def _count(rows: Integers, columns: Integers, height: int, width: int) -> Integers:
    return np.bincount(rows * width + columns, minlength=height * width).reshape(height, width)


def _shares(counts: NDArray[np.floating[Any]]) -> Floats:
    shares: Floats = counts / counts.sum(axis=-1, keepdims=True)
    return shares
