"""The best leads as alert documents, from a second look at their hosts' records."""

import time
from collections.abc import Iterable

import numpy as np
import polars as pl

from pipeline.alerts.ecs import RELATED, Alert, document
from pipeline.alerts.kinds import record_kinds
from pipeline.alerts.run import ModelInfo, Run
from pipeline.alerts.summaries import summarise
from pipeline.hunt.chains import ChainedLeads
from pipeline.hunt.ranking import reasons


def documents(
    best: pl.DataFrame, evidence: Iterable[pl.DataFrame], chains: ChainedLeads, sensor: str
) -> list[Alert]:
    """`best` has the ranked rows of each lead, one for each signal that tells of it."""
    runs, now = _runs(best, evidence, ModelInfo(0, sensor, young=False, threshold=1.0)), time.time()
    for lead, run in runs.items():
        run.take_chain(chains.chain_of(lead))
    leads = (each for each in best.partition_by("lead") if each["lead"][0] in runs)
    return [_document(runs[lead["lead"][0]], lead, rank, now) for rank, lead in enumerate(leads, 1)]


def _runs(best: pl.DataFrame, evidence: Iterable[pl.DataFrame], info: ModelInfo) -> dict[int, Run]:
    """Each record's score is its strength, with the weight that hindsight gave its lead."""
    weights = best.select("lead", "cause", weight=pl.col("score") / pl.col("strength"))
    runs: dict[int, Run] = {}
    for found in evidence:
        rows = (
            found.join(weights, ["lead", "cause"], maintain_order="left")
            .with_columns(pl.col("score") * pl.col("weight"), episode="lead", episode_end="clock")
            .sort("score", descending=True, maintain_order=True)
        )
        kinds = record_kinds(rows)
        # Two signals of one kind may find the same record, which counts once.
        once = rows.select("lead", "number", kind=kinds).to_struct().is_first_distinct()
        for part in summarise(rows, kinds, np.flatnonzero(once)) if len(rows) else ():
            id = part.episode
            runs.setdefault(id, Run(f"{id:016x}", part.entity, info, 0, part.ends)).extend(part)
    return runs


def _document(run: Run, lead: pl.DataFrame, rank: int, now: float) -> Alert:
    main = run.ranked[0]
    best = lead.filter(kind=main.kind).row(0, named=True)
    shares = lead.select(name="cause", share=(pl.col("score") / pl.col("score").sum()).round(3))
    run.example, run.example_kind, run.revisions = main.peak, main.kind, 1
    run.explanation = {
        "signals": shares.to_dicts(),
        "features": [],
        "path": {"observed": [], "most_probable": []},
        "lead": {
            "rank": rank,
            "strength": round(best["strength"], 3),
            "covered": round(best["covered"], 3),
            "other_hosts": best["other_hosts"],
        },
    }
    alert = document(run, "open", now)
    alert["message"] = " ".join([alert["message"], *reasons(best)])
    alert["related"]["ip"] = list(dict.fromkeys(alert["related"]["ip"] + best["others"]))[:RELATED]
    return alert
