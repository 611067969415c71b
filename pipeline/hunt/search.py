"""A hunt, in three passes: who talks to whom, what the signals find, and the best of that."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import polars as pl

from pipeline.alerts.allow_list import AllowList
from pipeline.alerts.ecs import Alert
from pipeline.alerts.kinds import with_kinds
from pipeline.arrays import Flags, Floats
from pipeline.detector.learning.census import census
from pipeline.detector.learning.spooling import spooled
from pipeline.detector.model.version import Model
from pipeline.detector.settings import DetectorSettings
from pipeline.errors import RarepathError
from pipeline.hunt.candidates import candidates, merged
from pipeline.hunt.chains import ChainedLeads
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

    chains = ChainedLeads(model.relations)
    notable = evidence(model, flows, lambda signal, strength, leads: strength > NOTABLE)
    found = candidates(chains.watching(_unless_allowed(notable, allow_list, hits)), period)
    found = chains.joined(found.with_columns(part="lead"), "strength")
    best = _best(ranked(merged(found), model.relations.active_hosts), top)

    parts = found.join(best, ["lead", "cause"], how="semi")
    told = _unless_allowed(_second_look(model, flows, parts), allow_list, Counter())
    return documents(best, (chains.joined(rows, "score") for rows in told), chains, sensor)


def _second_look(model: Model, flows: Spool, parts: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """All the evidence for these candidates. Only their hosts' records are measured again."""

    def wanted(signal: Signal[Any], strength: Floats, leads: Keys) -> Flags:
        # A beacon's first beats belong to it. What precedes a flood or a scan need not.
        begun = strength > NOTABLE * signal.hostile
        return begun & np.isin(leads, parts.filter(cause=signal.name)["part"].to_numpy())

    theirs = (batch.filter(pl.col("key").is_in(parts["key"].implode())) for batch in flows)
    return evidence(model, filter(len, theirs), wanted)


def _best(ranking: pl.DataFrame, top: int) -> pl.DataFrame:
    lead, score = pl.col("lead"), pl.col("score")
    among_top = lead.is_in(lead.unique(maintain_order=True).head(top).implode())
    return ranking.filter(among_top, score >= AS_TELLING * score.max().over("lead"))


def _unless_allowed(
    evidence: Iterable[pl.DataFrame], allow_list: AllowList, hits: Counter[str]
) -> Iterator[pl.DataFrame]:
    allowed = allow_list.counting(hits)
    return (rows.filter(~allowed(with_kinds(rows))) for rows in evidence)
