"""The findings that only the papers' measures give. KDD rows have no others."""

from collections.abc import Iterator

import numpy as np

from pipeline.keys import mix
from pipeline.ranking.behaviours import Evidence
from pipeline.ranking.context import Context, Terms, novelty
from pipeline.ranking.weights import SCALES, TERMS
from pipeline.signals.fading import HOUR
from pipeline.signals.observations import Observations
from pipeline.signals.states import Trajectories

WEEK = 7 * 24 * HOUR


def of_states(seen: Observations, trajectories: Trajectories, context: Terms) -> Iterator[Evidence]:
    """One sum of terms, under the kind of the term that leads it."""
    oddness, ceilings, state = trajectories.oddness, trajectories.ceilings, trajectories.context
    unfamiliar = np.maximum(oddness.unfamiliar - ceilings.unfamiliar.take(state, mode="clip"), 0)
    streak = np.log1p(oddness.dwell / (SCALES["pace"] + ceilings.dwell.take(state, mode="clip")))
    terms: Terms = {
        "novelty": novelty(trajectories),
        "unfamiliar": unfamiliar,
        "repeats": np.log1p(oddness.repeats) * (not np.isnan(seen.start[:1]).any()),
        "dwell": streak * ~seen.housekeeping,  # which is all that an idle machine sends
        "order": np.log1p(oddness.odd_stretches),
        "entropy": np.log1p(oddness.entropy),
    }
    if context.keys() - {"confirmed"}:
        # Much of what a network does comes round only once a day, or once a week.
        terms["young_model"] = np.full(len(seen), np.log1p(WEEK / max(trajectories.age, HOUR)))
    leading = [TERMS[name].weight * terms[name] for name in ("novelty", "dwell", "order")]
    strongest, own = np.argmax(leading, axis=0), mix(seen.key)
    for place, kind in enumerate(("novel", "streak", "order")):
        shown = seen.modelled & (strongest == place)
        yield Evidence(kind, shown, terms | context, sibling=own)


def of_oddness(context: Context) -> Terms:
    """The context of what is merely odd."""
    shared = {name: context.of_peer[name] for name in ("other_clients", "many_peers")}
    return shared | context.of_standing | context.of_direction | context.of_host
