"""A hunt: the same measures, ranking and grouping as `detect`, given the whole period."""

import time
from collections import Counter
from collections.abc import Callable

import polars as pl

from pipeline.alerts import levels
from pipeline.alerts.allow_list import AllowList
from pipeline.alerts.ecs import Alert, document
from pipeline.alerts.state import AlertState
from pipeline.detector.learning.spooling import spooled
from pipeline.detector.learning.survey import Survey
from pipeline.detector.settings import DetectorSettings
from pipeline.errors import RarepathError
from pipeline.identity.zones import Zones
from pipeline.ranking.batch import Indicators, Policy
from pipeline.ranking.weights import BEHAVIOURS, NATS
from pipeline.records.files import Records
from pipeline.records.kinds import kind_of_batch
from pipeline.spool import Spool

TOP, MAX_LEADS = 20, 1000


def hunt(
    records: Records,
    settings: DetectorSettings | None = None,
    *,
    top: int = TOP,
    allow_list: AllowList | None = None,
    indicators: Indicators | None = None,
) -> list[Alert]:
    """The `top` leads in paths, a frame or batches, the best first. Labels are ignored."""
    settings = settings or DetectorSettings()
    with spooled(records, settings.home_net) as flows:
        return leads_in(flows, settings, top, allow_list or AllowList(), Counter(), indicators)


def leads_in(
    flows: Spool,
    settings: DetectorSettings,
    top: int,
    allow_list: AllowList,
    hits: Counter[str],
    indicators: Indicators | None = None,
    on_findings: Callable[[pl.DataFrame], object] | None = None,
) -> list[Alert]:
    """The leads in identified flows. What each entry of the allow-list matched goes to `hits`."""
    if not 1 <= top <= MAX_LEADS:
        raise RarepathError(f"a hunt gives from 1 to {MAX_LEADS:,} leads, not {top:,}")
    if not len(flows):
        return []
    if not kind_of_batch(next(iter(flows))).has_hosts:
        raise RarepathError("a hunt needs addresses and times, which KDD rows do not have")
    allow, confirmed = allow_list.counting(hits), allow_list.confirmed
    policy = Policy(settings.ignore, Zones(settings.zones), allow, confirmed, indicators)
    survey = Survey.of(flows, settings, policy)
    with survey.findings:
        return documents(survey.leads(top, on_findings), top, survey.period.seconds)


def documents(leads: list[AlertState], top: int, seconds: float) -> list[Alert]:
    """The first `top` leads as alerts. `seconds` is the length of the period that was searched."""
    now, found = time.time(), []
    for rank, state in enumerate(leads[:top], 1):
        state.revisions = 1
        alert = document(state, "open", now)
        behaviour = sum(nats for name, nats in levels.terms(state).items() if name in BEHAVIOURS)
        alert["rarepath"]["lead"] = {
            "rank": rank,
            "of": len(leads),
            "strength": round(behaviour / NATS, 3),
            "covered": round(min((state.last_clock - state.start) / seconds, 1), 3),
            "other_hosts": state.members.count - 1,
        }
        found.append(alert)
    return found
