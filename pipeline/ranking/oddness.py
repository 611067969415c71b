"""The findings that only the papers' measures give. KDD rows have no others."""

from collections.abc import Iterator

import numpy as np

from pipeline.durations import HOUR, WEEK
from pipeline.keys import mix
from pipeline.ranking.behaviours import Evidence
from pipeline.ranking.context import Context, Terms, novelty
from pipeline.ranking.weights import SCALES, TERMS
from pipeline.records.kinds import kind_of_batch
from pipeline.signals.observations import Observations
from pipeline.signals.states import Trajectories


def of_states(
    seen: Observations, trajectories: Trajectories, of_host: Terms, of_peer: Terms
) -> Iterator[Evidence]:
    """An odd connection or streak, and an odd order. An order has no one peer to count for it."""
    oddness, usual = trajectories.oddness, trajectories.ceilings.dwell
    streak = oddness.dwell / (SCALES["dwell"] + usual.take(trajectories.context, mode="clip"))
    terms: Terms = {
        "novelty": novelty(trajectories),
        "dwell": np.log1p(streak) * ~seen.housekeeping,  # which is all that an idle machine sends
    }
    # The failures of flows count in scans and outages, which rows with no hosts cannot show.
    if not kind_of_batch(seen.records).has_hosts:
        terms["failed"] = seen.unanswered
    stays = TERMS["dwell"].weight * terms["dwell"] > TERMS["novelty"].weight * terms["novelty"]
    terms, own = terms | of_peer | of_host, mix(seen.key)
    yield Evidence("novel", seen.modelled & ~stays, terms, sibling=own)
    yield Evidence("streak", seen.modelled & stays, terms, sibling=own)
    order: Terms = {"order": np.log1p(oddness.odd_stretches), **of_host}
    yield Evidence("order", oddness.odd_stretches > 0, order, own, own, sibling=own)


def of_flows(context: Context, trajectories: Trajectories) -> Iterator[Evidence]:
    """The evidence of odd states, with the terms for a flow's host and peer."""
    # Much of what a network does comes round only once a day or once a week.
    youth = np.log1p(WEEK / max(trajectories.age, HOUR))
    of_host = context.of_host | {"young_model": np.full(len(context.seen), youth)}
    of_peer = {name: context.of_peer[name] for name in ("other_clients", "many_peers")}
    of_peer |= context.of_standing | context.of_direction
    return of_states(context.seen, trajectories, of_host, of_peer)
