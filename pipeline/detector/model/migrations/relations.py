"""The relations of format 2, with its contacts and samples, in the columns of format 3."""

import polars as pl

from pipeline.detector.model.migrations.format_1 import Content

HOUR, DAY = 3600.0, 86_400.0
SETTLING_SECONDS = 7 * DAY  # in which a weekly job shows its levels

_IDENTITY = ("client", "server", "proto", "port")
_LEVELS = (
    "pace", "logins", "rhythm", "slots", "uploaded", "transferred", "lasted", "name_bytes",
    "unresolved", "fan_out",
)  # fmt: skip
_SHARED = ("first", "last", "hours", "connections", "answered", *_LEVELS, "flagged")
_CONTACT = (*_IDENTITY, "direction", "address", "proxied", *_SHARED)
_RELATION = (*_IDENTITY, "direction", *_SHARED, "trained", "named", "before_names")
# Format 2 took ICMP's code for a port.
_PORT = pl.when(pl.col("proto") == "icmp").then(0).otherwise("port").cast(pl.Int32).alias("port")
_SATURATED_RHYTHM = 40.0  # format 2 stopped counting at 48 nats


def relations(memory: Content) -> None:
    """The levels that format 2 did not keep are estimated, and then measured for a week."""
    memory["unsettled"] = SETTLING_SECONDS
    if "table" not in memory:  # it comes from format 1, which had none
        return
    table = _with_levels(memory["table"], "last").with_columns(_PORT, **_estimated_levels())
    by_use = table.with_columns(**_habits()).sort("trained", "connections", maintain_order=True)
    memory["table"] = by_use.unique(_IDENTITY, keep="last", maintain_order=True)[_RELATION]


def contacts(waiting: pl.DataFrame) -> pl.DataFrame:
    return _with_levels(waiting, "last").with_columns(_PORT)[_CONTACT]


def samples(sampled: pl.DataFrame) -> pl.DataFrame:
    """Format 2 knew each host by its address alone, and had no rows for lookups."""
    if "src_ip" not in sampled:  # KDD rows make no contacts
        return sampled
    if "contact" not in sampled or "suspect" not in sampled:  # nor did format 1
        return sampled.with_columns(contact=False)
    inbound = pl.col("direction") == "inbound"
    return _with_levels(sampled, "clock").with_columns(
        host=pl.when(inbound).then("dst_ip").otherwise("src_ip"),
        peer=pl.when(inbound).then("src_ip").otherwise(pl.coalesce("domain", "dst_ip")),
        lookup=False,
        query_domain=pl.lit(None, pl.String),
    )


def _with_levels(rows: pl.DataFrame, time: str) -> pl.DataFrame:
    """Each new level is at least what an old one implies."""
    return rows.with_columns(
        **dict.fromkeys(("slots", "name_bytes", "unresolved"), pl.lit(0, pl.Float32)),
        logins="pace",
        transferred="uploaded",
        flagged=pl.when("suspect").then(time),
    )


def _estimated_levels() -> dict[str, pl.Expr]:
    """What today's measures would have reached, at the relation's mean rate."""
    connections, hours = pl.col("connections"), pl.col("hours").bitwise_count_ones()
    a_day = connections / ((pl.col("last") - pl.col("first")) / DAY).clip(lower_bound=1)
    # A beat gives up to 2 nats, less if it is quicker than two minutes, and fades in two days.
    period = pl.col("period").clip(lower_bound=4)
    beats = pl.min_horizontal(connections, 2 * a_day, 2 * DAY / period)
    steady = 2 * beats * (period / 120).clip(upper_bound=1).sqrt()
    saturated = pl.col("rhythm") >= _SATURATED_RHYTHM
    levels = {
        "rhythm": pl.max_horizontal("rhythm", steady * saturated),
        "slots": pl.min_horizontal(a_day, 6 * hours),
        "logins": pl.max_horizontal("pace", a_day * (4 / hours).clip(upper_bound=1)),
    }
    return {name: level.cast(pl.Float32) for name, level in levels.items()}


def _habits() -> dict[str, pl.Expr]:
    """A habit is listed if it was last flagged over a day before its last use.

    It counts as trained, so that it is not new. But only oddness and long connections could become
    habits, so it vouches for no other level.
    """
    habit = pl.col("excused") > 0
    earned = pl.min_horizontal("odd_day_began", pl.col("last") - DAY - HOUR)
    vouches = pl.col("trained") | ~habit
    return {
        "flagged": pl.when(habit).then(earned).otherwise("flagged"),
        "trained": pl.col("trained") | habit,
        **{name: pl.col(name) * vouches for name in _LEVELS if name != "lasted"},
    }
