"""Hindsight: how far each candidate stands out, now that the whole period is known.

Its score is the signal's strength, times a weight for each thing that an analyst would ask.
"""

from typing import Any

import polars as pl

from pipeline.alerts.kinds import KIND_NAMES, record_kinds
from pipeline.hunt.period import SLOTS
from pipeline.records import ports
from pipeline.signals.activity import FEW_CLIENTS
from pipeline.signals.registry import SIGNALS
from pipeline.words import counted

HOUSEKEEPING_PORTS = ("icmp", *(f"udp/{port}" for port in ports.HOUSEKEEPING))
CARRYING = ("upload", "dns_tunnel")  # kinds that are about what is carried, on whatever port

HOUSEKEEPING = 0.4
INSIDE, FROM_OUTSIDE = 0.85, 0.8
BACKGROUND = 0.4  # besides, for probes from outside that nothing answers
THROUGHOUT = 0.25  # is added for what goes on for the whole period
SECOND_SIGN, SIGN = 0.1, 0.75  # is added for each further kind of at least this strength
USED_BY_ALL = 0.5  # is taken off for a peer that every host uses
# Strengths of different kinds compare badly, so the nth of a kind is divided by this power of n.
ALIKE = 0.15

AS_STRONG = 0.9  # times a lead's strength, or times 1: another host does the same
LISTED_HOSTS, NAMED_HOSTS = 50, 3
LASTING = 0.25  # of the period; from this share on, it is a reason


def ranked(candidates: pl.DataFrame, hosts: int) -> pl.DataFrame:
    """Add `score` and what it rests on, and sort by it. `hosts` is the number of active ones."""
    direction = pl.col("direction")
    inbound = direction == "inbound"
    # A flood or a scan is no milder for being aimed at the inside, or at a popular server.
    quiet = ~pl.col("cause").is_in([name for name, signal in SIGNALS.items() if signal.hostile])
    users = pl.col("peer_clients") * (pl.col("about_peer") & ~inbound & quiet)
    found = candidates.with_columns(
        kind=pl.Series(KIND_NAMES).gather(record_kinds(candidates)),
        covered=pl.col("slots").bitwise_count_ones() / SLOTS,
        users=users,
    ).with_columns(
        housekeeping=pl.col("port").is_in(HOUSEKEEPING_PORTS) & ~pl.col("kind").is_in(CARRYING),
        background=inbound & (2 * pl.col("answered") < pl.col("records")),
    )
    signs = pl.col("kind").filter(pl.col("strength") >= SIGN).n_unique().over("lead")
    weight = (
        _times(HOUSEKEEPING, pl.col("housekeeping"))
        * _times(INSIDE, (direction == "internal") & quiet)
        * _times(FROM_OUTSIDE, inbound)
        * _times(BACKGROUND, pl.col("background"))
        * (1 + THROUGHOUT * pl.col("covered"))
        * (1 + SECOND_SIGN * (signs.clip(lower_bound=1) - 1))
        * (1 - USED_BY_ALL * (pl.col("users") / max(hosts, 2)).clip(upper_bound=1))
    )
    found = _one_for_each_crowd(_best_first(found.with_columns(score=pl.col("strength") * weight)))
    place = pl.int_range(1, pl.len() + 1).over("kind", "direction")
    return _best_first(found.with_columns(score=pl.col("score") / place**ALIKE))


def reasons(lead: dict[str, Any]) -> list[str]:
    """What hindsight adds to the signal's own sentence, for a row of `ranked`."""
    others, count = lead["others"], lead["other_hosts"]
    named = ", ".join(others[:NAMED_HOSTS]) + " and more" * (count > NAMED_HOSTS)
    do = "does" if count == 1 else "do"
    popular = lead["users"] > FEW_CLIENTS  # fewer are in the sentence already
    sentences = {
        f"It went on through {lead['covered']:.0%} of the period.": lead["covered"] >= LASTING,
        f"{counted(count, 'other host')} {do} the same: {named}.": count,
        f"{lead['users']:,} other hosts use this peer.": popular and not count,
        f"Most traffic on {lead['port']} is housekeeping.": lead["housekeeping"],
        "Every public address gets such probes.": lead["background"],
    }
    return [sentence for sentence, holds in sentences.items() if holds]


def _one_for_each_crowd(found: pl.DataFrame) -> pl.DataFrame:
    """Of the hosts that do one thing with one peer, the best stands for the `others`."""
    strength = pl.col("strength")
    alone = pl.when(~pl.col("about_peer")).then("lead").alias("alone")
    alike = strength >= AS_STRONG * strength.first().clip(upper_bound=1)
    others = pl.col("host").filter(alike).unique(maintain_order=True).slice(1)
    return (
        found.with_columns(alone)
        .group_by("cause", "peer", "port", "alone", maintain_order=True)
        .agg(pl.all().first(), others=others.head(LISTED_HOSTS), other_hosts=others.len())
    )


def _times(weight: float, condition: pl.Expr) -> pl.Expr:
    return pl.when(condition).then(weight).otherwise(1.0)


def _best_first(found: pl.DataFrame) -> pl.DataFrame:
    return found.sort("score", "records", "lead", "cause", descending=True)
