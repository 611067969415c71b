"""The queries that make records of a format's cells, prepared once for each set of columns."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import lru_cache

import polars as pl
from polars import col, lit, when

from pipeline.records import limits, queries
from pipeline.records.faults import CHECKED_AGAIN
from pipeline.records.fields import trimmed
from pipeline.records.formats.format import Format
from pipeline.records.schema import BENIGN, FLOW_DEFAULTS
from pipeline.records.values import TextField, text_field

_BENIGN_LABELS = (BENIGN, "normal", "0", "false")
_NO_VERDICT = ("unknown", "background", "no label", "needmanuallabel", "needlabel")

Step = Mapping[str, pl.Expr]  # new columns, all from the columns before


@dataclass(frozen=True)
class Query:
    steps: list[list[pl.Expr]]
    needs: list[str]  # the fields that they read, of those that the input has
    result: list[pl.Expr]

    def run(self, frame: pl.DataFrame) -> pl.DataFrame:
        return queries.run(frame, self.steps, self.result)


@dataclass(frozen=True)
class Plan:
    skipping: Query | None  # adds `skipped`
    rewriting: Query | None
    texts: dict[str, TextField]  # the fields whose cells are text
    deriving: Query  # gives the format's schema, and `NAME derived` for the checks


@lru_cache(maxsize=64)
def plan_for(format: Format, given: tuple[str, ...], dtypes: tuple[pl.DataType, ...]) -> Plan:
    facts, derived = dict(format.facts), dict(format.derived)
    # These two are made over before they are kept, which is best done once for each distinct text.
    if "service" in given and format.timed:
        facts["service kept"] = _service(derived.pop("service", col("service")))
    if "label" in given:
        facts["label kept"] = _verdict(derived.pop("label", col("label")))
    result = _result(format, given, facts)
    checked = [name for name in CHECKED_AGAIN if name in derived]
    result += [col(name).cast(pl.Float64).alias(f"{name} derived") for name in checked]

    texts = {}
    for name, dtype in zip(given, dtypes, strict=True):
        if dtype == pl.String:
            own = [fact for fact, rule in facts.items() if _reads(rule) == {name}]
            texts[name] = text_field(format, name, [facts.pop(fact).alias(fact) for fact in own])

    skipping = rewriting = None
    if format.skipped is not None:
        skipping = _query(format, given, [{"skipped": format.skipped}], [])
    if rewritten := {name: rule for name, rule in format.rewritten.items() if name in given}:
        cells = {name: trimmed(col(name)) for name in _reads(*rewritten.values()) & texts.keys()}
        rewriting = _query(format, given, [cells, rewritten], [])
    deriving = _query(format, given, [*_in_steps(facts), derived], result)
    return Plan(skipping, rewriting, texts, deriving)


def _reads(*expressions: pl.Expr) -> set[str]:
    return {name for expression in expressions for name in expression.meta.root_names()}


def _in_steps(facts: Step) -> list[Step]:
    """As few steps as leave each fact after those that it reads."""
    steps: list[dict[str, pl.Expr]] = [{}]
    for name, rule in facts.items():
        if _reads(rule) & steps[-1].keys():
            steps.append({})
        steps[-1][name] = rule
    return [*steps]


def _query(
    format: Format, given: Collection[str], steps: list[Step], result: list[pl.Expr]
) -> Query:
    """The steps, after one that adds as nulls the absent fields that they read."""
    read = _reads(*(rule for step in steps for rule in step.values()))
    fields = {name: kind for name, kind in format.fields.items() if name in read}
    absent = {name: lit(None, kind.dtype) for name, kind in fields.items() if name not in given}
    return Query(
        [[rule.alias(name) for name, rule in step.items()] for step in (absent, *steps) if step],
        [name for name in fields if name in given],
        result,
    )


def _result(format: Format, given: Collection[str], facts: Step) -> list[pl.Expr]:
    """The columns of the format's schema, with times still in microseconds."""
    schema = format.schema
    result = {name: col(name) for name in schema if name in given or name in format.derived}
    result |= {name: col(f"{name} kept") for name in schema if f"{name} kept" in facts}
    if "label" in given and "attack" in given:
        is_attack = result["label"] != BENIGN
        result["label"] = pl.coalesce(when(is_attack).then("attack"), result["label"])
    if "duration" in result and format.timed:
        result["duration"] *= 1e6
    if "sampling_rate" in given:
        for name in result.keys() & {"src_bytes", "dst_bytes", "src_packets", "dst_packets"}:
            scaled = result[name] * col("sampling_rate").fill_null(1).clip(1)  # 0 is unsampled
            result[name] = scaled.round().clip(0, limits.COUNT)
    defaults = {"sensor": format.sensor, **({} if format.gives_names else FLOW_DEFAULTS)}
    columns = []
    for name, dtype in schema.items():
        column, default = result.get(name), defaults.get(name)
        if column is None:
            column = lit(default, dtype)
        elif default is not None:
            column = column.fill_null(default)
        elif dtype != pl.String or name in format.derived:
            column = column.cast(dtype, strict=False)
        columns.append(column.alias(name))
    return columns


def _service(written: pl.Expr) -> pl.Expr:
    """Zeek lists the protocols of a connection in any order."""
    service = written.str.to_lowercase()
    several = when(service.str.contains(",", literal=True)).then(service)
    return pl.coalesce(several.str.split(",").list.sort().list.join(","), service)


def _verdict(label: pl.Expr) -> pl.Expr:
    """BENIGN, null for no verdict, or else the label as it is."""
    lower = label.str.to_lowercase()
    attack = when(~lower.is_in(_NO_VERDICT)).then(label)
    return when(lower.is_in(_BENIGN_LABELS)).then(lit(BENIGN)).otherwise(attack)
