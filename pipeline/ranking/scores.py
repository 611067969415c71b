"""From evidence to scores: each measure times its weight, and the sum of those terms."""

from collections.abc import Collection
from functools import cache
from typing import NamedTuple, Self

import numpy as np

from pipeline.arrays import Floats, Integers
from pipeline.ranking.behaviours import Evidence
from pipeline.ranking.weights import BEHAVIOURS, CONTEXT, FOUNDED_NATS, STATES, TERMS

_RAISING = {"odd_state", *(name for name, term in CONTEXT.items() if term.weight > 0)}
# What is left of these after the terms that take back their usual part supports another finding.
_CORROBORATING = {
    "rhythm", "persistence", "volume", "transfer", "long_lived", "dns_tunnel", "logins", "hop",
    "like_others", "seen_before",
}  # fmt: skip


class _Layout(NamedTuple):
    """The terms of one kind of evidence. The last four are places among those."""

    names: tuple[str, ...]
    weights: Floats  # (terms, 1)
    behaviours: Integers
    founding: Integers  # the behaviours, and the measures of states
    raising: Integers
    corroborating: Integers

    @classmethod
    @cache
    def of(cls, names: tuple[str, ...]) -> "_Layout":
        groups = (BEHAVIOURS, BEHAVIOURS.keys() | STATES.keys(), _RAISING, _CORROBORATING)
        places = (np.flatnonzero([name in group for name in names]) for group in groups)
        return cls(names, np.array([[TERMS[name].weight] for name in names]), *places)


class Ranked(NamedTuple):
    """One kind's evidence, in the records that show it."""

    evidence: Evidence
    rows: Integers
    scores: Floats
    layout: _Layout
    terms: Floats  # (terms, rows), in nats. The last is `also`.

    @classmethod
    def of(cls, evidence: Evidence, rows: Integers, ignored: Collection[str], nats: float) -> Self:
        measures = {name: each for name, each in evidence.terms.items() if name not in ignored}
        layout = _Layout.of((*measures, "also"))
        terms = np.zeros((len(layout.names), len(rows)))
        for place, measure in enumerate(measures.values()):
            terms[place] = measure.take(rows)
        terms *= layout.weights
        _scale_context_by_behaviour(layout, terms)
        return cls(evidence, rows, terms.sum(axis=0) / nats, layout, terms)


def corroborated(
    size: int, ranked: list[Ranked], nats: float, ignored: Collection[str]
) -> list[Ranked]:
    """Add to each finding a share of the strongest other behaviour in the same record."""
    if "also" in ignored:
        return ranked
    own = [
        (each, each.terms[each.layout.corroborating].sum(axis=0))
        for each in ranked
        if len(each.layout.corroborating)
    ]
    first, second = np.zeros((2, size))
    for each, behaviour in own:
        highest = first.take(each.rows)
        second[each.rows] = np.maximum(second.take(each.rows), np.minimum(highest, behaviour))
        first[each.rows] = np.maximum(highest, behaviour)
    for each, behaviour in own:
        highest = first.take(each.rows)
        other = np.where(behaviour == highest, second.take(each.rows), highest)
        each.terms[-1] = TERMS["also"].weight * np.minimum(other, 2 * np.maximum(behaviour, 0))
        each.scores[:] += each.terms[-1] / nats
    return ranked


def _scale_context_by_behaviour(layout: _Layout, terms: Floats) -> None:
    """A new peer on a rare port makes a beacon more suspect, but makes no beacon of one call."""
    behaviour = terms[layout.founding].sum(axis=0)
    if "odd_state" in layout.names:
        behaviour -= terms[layout.names.index("odd_state")]
    terms[layout.raising] *= np.tanh(np.maximum(behaviour, 0) / FOUNDED_NATS)
