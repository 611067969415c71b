"""A hunt, in three passes: who talks to whom, what the signals find, and the best of that."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import polars as pl

from pipeline.alerts.allow_list import AllowList
from pipeline.alerts.ecs import Alert
from pipeline.arrays import Flags, Floats
from pipeline.detector.learning.census import census
from pipeline.detector.learning.spooling import spooled
from pipeline.detector.settings import DetectorSettings
from pipeline.errors import RarepathError
from pipeline.hunt.candidates import candidates
from pipeline.hunt.documents import documents
from pipeline.hunt.measuring import evidence, hindsight_model
from pipeline.hunt.period import Period
from pipeline.hunt.ranking import ranked
from pipeline.keys import Keys
from pipeline.records.files import Records
from pipeline.records.kinds import kind_of_batch
from pipeline.signals.interface import Signal
from pipeline.spool import Spool

TOP, MOST_LEADS = 20, 1000
NOTABLE = 0.5  # a strength: half of what would alert
AS_TELLING = 0.8  # times a lead's score: another signal earns a sentence too


def hunt(
    records: Records,
    settings: DetectorSettings | None = None,
    *,
    top: int = TOP,
    allow_list: AllowList | None = None,
) -> list[Alert]:
    """The `top` leads in paths, a frame or batches, the best first. Labels are ignored."""
    settings = settings or DetectorSettings()
    with spooled(records, settings.home_net) as flows:
        return leads_in(flows, settings, top, allow_list or AllowList(), Counter())


def leads_in(
    flows: Spool, settings: DetectorSettings, top: int, allow_list: AllowList, hits: Counter[str]
) -> list[Alert]:
    """Of identified flows. It adds to `hits` what each rule of the allow-list kept out."""
    if not 1 <= top <= MOST_LEADS:
        raise RarepathError(f"a hunt gives from 1 to {MOST_LEADS:,} leads, not {top:,}")
    if not len(flows):
        return []
    if not kind_of_batch(first := next(iter(flows))).has_hosts:
        raise RarepathError("a hunt needs addresses and times, which KDD rows do not have")
    sensor, relations = first["sensor"][0], census(flows, baseline=False)
    period = Period.of(batch["ts"].to_numpy() for batch in flows.batches(["ts"]))
    model = hindsight_model(sensor, period.with_routine(relations), settings)

    notable = evidence(model, flows, lambda signal, strength, leads: strength > NOTABLE)
    found = candidates(_unless_allowed(notable, allow_list, hits), period)
    best = _best(ranked(found, model.relations.index.active_hosts), top)

    def of_the_best(signal: Signal[Any], strength: Floats, leads: Keys) -> Flags:
        # A beacon's first beats belong to it. What precedes a flood or a scan need not.
        begun = strength > NOTABLE * signal.hostile
        return begun & np.isin(leads, best.filter(cause=signal.name)["lead"].to_numpy())

    theirs = (batch.filter(pl.col("key").is_in(best["key"].implode())) for batch in flows)
    told = evidence(model, filter(len, theirs), of_the_best)
    return documents(best, _unless_allowed(told, allow_list, Counter()), sensor)


def _best(ranking: pl.DataFrame, top: int) -> pl.DataFrame:
    lead, score = pl.col("lead"), pl.col("score")
    among_top = lead.is_in(lead.unique(maintain_order=True).head(top).implode())
    return ranking.filter(among_top, score >= AS_TELLING * score.max().over("lead"))


def _unless_allowed(
    evidence: Iterable[pl.DataFrame], allow_list: AllowList, hits: Counter[str]
) -> Iterator[pl.DataFrame]:
    allowed = allow_list.counting(hits)
    return (rows.filter(~allowed(rows)) for rows in evidence)
