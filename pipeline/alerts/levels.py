"""An alert's name, score, terms and level."""

from pipeline.alerts.severity import LEVELS
from pipeline.alerts.state import AlertState
from pipeline.kinds import KINDS
from pipeline.kinds.activity import Activity
from pipeline.ranking.weights import HIGH, MEDIUM, NATS


def notable(state: AlertState) -> list[Activity]:
    """The activities that the alert describes, the main one first.

    Beside a behaviour, a first contact or an odd connection is left out: it is only how that began.
    """
    main, *others = state.ranked
    if state.stages:
        return [main, *others]
    chained = {"lateral"} if state.chain else set()
    return [main, *(each for each in others if KINDS[each.kind].detail > 1 or each.kind in chained)]


def name(state: AlertState) -> str:
    if state.stages:
        return "intrusion"
    return "change" if state.is_change else state.ranked[0].kind


def terms(state: AlertState) -> dict[str, float]:
    """The terms of the alert's score: its strongest finding's, and what the others add."""
    own: dict[str, float] = _strongest(state).peak.get("terms", {})
    alone = _strongest(state).peak["score"]
    together = {
        "crowd": state.crowd_nats,
        "path_search": (state.chain.score - alone) * NATS if state.chain else 0,
        "stages": state.stage_nats,
    }
    return own | {name: round(nats, 2) for name, nats in together.items() if nats > 0}


def score(state: AlertState) -> float:
    alone = max(_strongest(state).peak["score"], state.chain.score if state.chain else 0)
    return float(alone + (state.crowd_nats + state.stage_nats) / NATS)


def level(state: AlertState) -> str:
    """The alert's level. Kinds that only say "unusual", such as `novel`, are at most medium."""
    rank = sum(score(state) >= step * state.model.threshold for step in (MEDIUM, HIGH))
    return LEVELS[rank if KINDS[name(state)].detail else min(rank, 1)]


def _strongest(state: AlertState) -> Activity:
    return max(notable(state), key=lambda activity: activity.peak["score"])
