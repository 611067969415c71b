"""An alert's name, score, terms and level."""

from pipeline.alerts.run import Run
from pipeline.kinds import KINDS
from pipeline.kinds.activity import Activity
from pipeline.ranking.weights import HIGH, MEDIUM, NATS

LEVELS = ("low", "medium", "high")


def notable(run: Run) -> list[Activity]:
    """The activities that the alert tells of, the main one first.

    A first contact or mere oddness beside a behaviour is only that behaviour's beginning.
    """
    main, *others = run.ranked
    if run.stages:
        return [main, *others]
    chained = {"lateral"} if run.chain else set()
    return [main, *(each for each in others if KINDS[each.kind].detail > 1 or each.kind in chained)]


def name(run: Run) -> str:
    if run.stages:
        return "intrusion"
    return "change" if run.is_change else run.ranked[0].kind


def terms(run: Run) -> dict[str, float]:
    """Those of its strongest finding, and what the others add to that. They sum to its score."""
    own: dict[str, float] = _strongest(run).peak.get("terms", {})
    alone = _strongest(run).peak["score"]
    together = {
        "crowd": run.crowd_nats,
        "path_search": (run.chain.score - alone) * NATS if run.chain else 0,
        "stages": run.stage_nats,
    }
    return own | {name: round(nats, 2) for name, nats in together.items() if nats > 0}


def score(run: Run) -> float:
    alone = max(_strongest(run).peak["score"], run.chain.score if run.chain else 0)
    return float(alone + (run.crowd_nats + run.stage_nats) / NATS)


def level(run: Run) -> str:
    """Only an alert that can say what is happening is high."""
    rank = sum(score(run) >= step * run.model.threshold for step in (MEDIUM, HIGH))
    return LEVELS[rank if KINDS[name(run)].detail else min(rank, 1)]


def _strongest(run: Run) -> Activity:
    return max(notable(run), key=lambda activity: activity.peak["score"])
