"""How a block of an earlier format becomes today's. A released step never changes.

A new column with a default needs no step: see pipeline.bus.agents.block_types.
"""

from typing import Any

import numpy as np
import polars as pl

from pipeline.alerts.migrations.finding_keys import finding_keys
from pipeline.alerts.migrations.format_2 import LEADING_TERMS, RENAMED
from pipeline.detector.model.migrations.relations import samples
from pipeline.kinds.activity import QUOTED
from pipeline.ranking.weights import NATS
from pipeline.records.kinds import FLOWS, kind_of_batch
from pipeline.records.schema import FLOW_DEFAULTS

Fields = dict[str, Any]  # of a block's header

# The kind of alert that each signal of format 2 gave. Any other gave `novel`.
_KINDS = {term: kind for kind, term in LEADING_TERMS.items()} | dict.fromkeys(
    ("spread", "spraying"), "scan"
)


def _name_the_type(topic: str, fields: Fields, frame: pl.DataFrame) -> None:
    """In format 1, only a column told the two types of a topic apart."""
    second_types = {"samples": "warm_up", "trajectories": "suspects"}
    fields["type"] = second_types.get(topic, topic) if "message_time" in frame else topic


def _scale_the_scores(frame: pl.DataFrame) -> pl.DataFrame:
    """Format 1 summed the evidence, on a scale 2.5 times today's."""
    if "peak" in frame:
        return frame.with_columns(pl.col("peak") / 2.5)
    if evidence := [name for name in frame.columns if name.startswith("evidence_")]:
        summed = (
            pl.col("score") if "score" in frame else pl.sum_horizontal(evidence) - pl.col("excuse")
        )
        return frame.with_columns(summed=summed / 2.5).drop(evidence).drop("excuse", strict=False)
    return frame


def _from_format_1(topic: str, fields: Fields, frame: pl.DataFrame) -> pl.DataFrame:
    _name_the_type(topic, fields, frame)
    return _scale_the_scores(frame)


def _from_format_2(_topic: str, fields: Fields, frame: pl.DataFrame) -> pl.DataFrame:
    """A block of "suspects" keeps its type, since `score` has yet to hand its records on."""
    if fields["type"] == "samples":
        return samples(frame)
    if fields["type"] == "flagged":
        if "summed" in frame:  # format 1 sent only what was flagged
            frame = frame.with_columns(score=pl.col("summed").clip(lower_bound=1), flagged=True)
        return as_findings(frame)
    if fields["type"] not in ("trajectories", "suspects"):
        return frame
    ranked = pl.col("summed")
    if "summed" not in frame:
        strongest = pl.max_horizontal("^evidence_.*$")
        ranked = pl.max_horizontal(strongest - pl.col("excuse"), "carried")
    flagged = (ranked > 1) & (pl.col("episode") != 0)
    return frame.with_columns(ranked=ranked.cast(pl.Float32), flagged=flagged)


def as_findings(records: pl.DataFrame) -> pl.DataFrame:
    """The rows of findings for the records that format 2 had `flagged` or `watched`.

    A flagged record's finding is its episode, which was the id of its alert. The keys that today's
    findings of the same behaviour have go beside that, so that all of them meet in one alert.
    """
    if "watched" in records:  # of those, only hops still add up to anything
        records = records.filter(
            pl.col("flagged") | (pl.col("watched") & (pl.col("cause") == "hop"))
        )
    else:
        records = records.filter("flagged")
    kind = pl.col("cause").cast(pl.String).replace_strict(_KINDS, default="novel")
    rows = records.with_columns(kind=kind, port=kind_of_batch(records).port_name)
    keys, flagged = finding_keys(rows), rows["flagged"].to_numpy()
    term = pl.col("kind").replace_strict(LEADING_TERMS)
    if "src_ip" in rows:
        rows = _with_measures(rows)
        guessing = (pl.col("kind") == "burst") & (pl.col("logins") > 0)
        term = pl.when(guessing).then(pl.lit("logins")).otherwise(term)
    nats = (pl.col("score") * NATS).cast(pl.Float32)
    rows = rows.with_columns(
        finding=np.where(flagged, rows["episode"].to_numpy(), keys["finding"]),
        subject=keys["finding"],
        sibling=keys["sibling"],
        terms=pl.struct((nats * (term == n)).alias(n) for n in (*LEADING_TERMS.values(), "logins")),
        subject_newness=0.0,
        allowed=False,
        probe=False,
    )
    due = pl.struct("finding", "subject").is_first_distinct()
    return rows.with_columns(due=due).drop("cause", "episode", "^evidence_.*$")


def _with_measures(flows: pl.DataFrame) -> pl.DataFrame:
    def measure(*names: str) -> pl.Expr:
        stored = (pl.col(name) for name in names if name in flows)
        return pl.max_horizontal(0, *stored).cast(pl.Float32)

    unknown = ("half_seen", "stray", "turned")
    flows = flows.with_columns(
        pl.lit(FLOW_DEFAULTS.get(name, False)).alias(name) for name in unknown if name not in flows
    )
    return flows.with_columns(
        **{name: measure(*RENAMED.get(name, (name,))) for name in QUOTED if name != "logins"},
        logins=measure("pace").clip(lower_bound=1) * FLOWS.observed["login"],
        usual=measure("usual_upload"),
        host=pl.when(direction="inbound").then("dst_ip").otherwise("src_ip"),
        lookup=pl.col("kind") == "dns_tunnel",
        failed=FLOWS.observed["unanswered"],
        since="ts",
        connections=pl.lit(1, pl.Int64),
    )


STEPS = (_from_format_1, _from_format_2)  # each leads from its format to the next
