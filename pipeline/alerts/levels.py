"""An alert's name, score and level."""

import math
from dataclasses import replace

from pipeline.alerts.kinds import CHANGE, KINDS, is_attack
from pipeline.alerts.run import Run
from pipeline.signals.activity import COUNTED, SEVERAL, Activity
from pipeline.signals.pace import FLOOD_RATE

LEVELS = ("low", "medium", "high")
MEDIUM, HIGH = 1.25, 1.75  # times the threshold
WIDE = 64  # hosts, with which an attack reaches the threshold by its breadth alone


def notable(run: Run) -> list[Activity]:
    """The activities that the alert tells of, the main one first."""
    main, *others = map(_as_seen_whole, run.ranked)
    if main.kind == "burst" and not run.chain:  # its first connections looked like hops
        others = [o for o in others if o.kind != "lateral" or o.ports.keys() - main.ports.keys()]
    specific = (each for each in others if KINDS[each.kind].specific)
    return [main, *(each for each in specific if each.records >= KINDS[each.kind].notable_from)]


def name(run: Run) -> str:
    return CHANGE.name if run.is_change else notable(run)[0].kind


def score(run: Run) -> float:
    peak = max(activity.peak["score"] for activity in run.activities.values())
    attack = run.is_crowd and not run.storm and is_attack(run.ranked[0])
    breadth = run.model.threshold * math.log(run.members.count, WIDE) if attack else 0
    return float(max(peak, breadth, run.chain.score if run.chain else 0))


def level(run: Run) -> str:
    """Only an alert that can say what is happening is high."""
    kind, main = KINDS[name(run)], run.ranked[0]
    rank = sum(score(run) >= step * run.model.threshold for step in (MEDIUM, HIGH))
    sure = kind.specific and not (kind.of_host and main.records < SEVERAL)
    return LEVELS[rank if sure else min(rank, 1)]


def _as_seen_whole(activity: Activity) -> Activity:
    """Record by record, a flood from forged outside addresses looks like so many probes."""
    if activity.kind != "scan" or not activity.inbound:
        return activity
    fast = activity.records >= FLOOD_RATE * activity.seconds
    flood = fast and len(activity.ports) == 1 and len(activity.peers) > COUNTED
    return replace(activity, kind="burst") if flood else activity
