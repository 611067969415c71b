"""What training showed to be ordinary: how far each signal goes, and which rhythms occur."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pipeline.arrays import Flags, Floats, Integers
from pipeline.detector.policy.threshold import spells
from pipeline.keys import Keys, mix
from pipeline.states.contexts import Contexts

# The baseline is cut into stretches of time, and a ceiling is the highest of their high quantiles,
# but at most a burst above the level that several of them reach, or a crowd of entities. So an
# attack or two in the baseline do not vouch for the next.
QUANTILE = 0.999
STRETCHES = 24
RECURRENCES = 3
CROWD = 0.1  # of all entities
BURST = 6.0
FEW = 200  # records
STATE_SIGNALS = ("dwell", "pace", "fan_out", "sent", "unfamiliar")  # have a ceiling in each state
NETWORK_SIGNALS = ("repeats", "fan_in")  # have one for all states
SURPRISES = ("order", "entropy", "reach")  # are in nats and do not burst

RHYTHMIC = 10.0  # nats of rhythm, at least, from which a training record's period becomes known
PERIODIC_SHARE = 0.3  # a port with this share of rhythmic records may keep any period, as NTP's
PERIOD_STEP = 0.25  # of ln(period); a known period also covers one step to each side
PERIOD_STEPS = 64  # they reach to 80 days


@dataclass(frozen=True)
class Norms:
    """Arrays have one entry for each context, in the order of the model's contexts."""

    # From 0 to 1: how far a context vouches for the records near it. It does not grow with later
    # traffic, or whatever went on for long enough would become normal.
    support: Floats
    ceilings: dict[str, Floats]
    limits: dict[str, float]
    state_periods: Flags  # (contexts, PERIOD_STEPS): the periods that are known in each state
    port_periods: Keys  # of (port, step), sorted

    @classmethod
    def blank(cls, support: Floats) -> Self:
        """Enough to measure signals with, before any have been measured."""
        return cls(
            support,
            ceilings={name: np.zeros(len(support)) for name in STATE_SIGNALS},
            limits=dict.fromkeys((*NETWORK_SIGNALS, *SURPRISES), 0.0),
            state_periods=np.zeros((len(support), PERIOD_STEPS), bool),
            port_periods=np.empty(0, np.uint64),
        )

    def fitted(self, signals: pl.DataFrame, states: Integers) -> Self:
        spell = spells().rank("dense").cast(pl.Int64)
        signals = signals.with_columns(
            stretch=(spell - 1) * STRETCHES // spell.max(),
            fan_in=pl.col("fan_out") * pl.col("inbound"),
        )
        overall = signals.group_by("stretch").agg(map(_high, NETWORK_SIGNALS))
        rank = min(RECURRENCES, 1 + len(overall) // 6)
        crowd = max(RECURRENCES, int(CROWD * signals["key"].n_unique()))
        levels = [
            signals.group_by("state", part)
            .agg(map(_high, STATE_SIGNALS))
            .group_by("state")
            .agg(_recurring(name, needed) for name in STATE_SIGNALS)
            for part, needed in (("stretch", rank), ("key", crowd))
        ]
        ceilings = pl.DataFrame({"state": states}).join(
            pl.concat(levels).group_by("state").max(), "state", how="left", maintain_order="left"
        )
        limits = overall.select(_recurring(name, rank) for name in NETWORK_SIGNALS)
        limits = limits.hstack(signals.select(map(_rare, SURPRISES)))
        # Among n records, chance alone makes a rhythm of about ln(n) nats.
        rhythmic = pl.col("rhythm") >= max(RHYTHMIC, math.log(len(signals)) + 3)
        beats = signals.filter(rhythmic)
        steps = np.add.outer([-1, 0, 1], _steps(beats["period"].to_numpy())).clip(
            0, PERIOD_STEPS - 1
        )
        state_periods = np.zeros_like(self.state_periods)
        state_periods[np.searchsorted(states, beats["state"]), steps] = True
        shares = signals.group_by("port").agg(share=rhythmic.mean())
        periodic = shares.filter(pl.col("share") >= PERIODIC_SHARE)["port"].to_numpy()
        port_periods = [
            mix(beats["port"].to_numpy(), steps).ravel(),
            mix(periodic[:, None], np.arange(PERIOD_STEPS)).ravel(),
        ]
        return replace(
            self,
            ceilings={name: ceilings[name].fill_null(0).to_numpy() * 1.0 for name in STATE_SIGNALS},
            limits=limits.fill_null(0).row(0, named=True),
            state_periods=state_periods,
            port_periods=np.unique(np.concatenate(port_periods)),
        )

    def carried(self, before: Contexts, after: Contexts, merged: Mapping[int, int]) -> Self:
        """The norms for a changed set of states. A merged state keeps the higher of each value.

        A new state takes over from the one that its records fell into until now. It has full
        support, and its ports and services are no longer unfamiliar: several hosts founded it.
        """
        heirs = np.searchsorted(after.ids, [merged.get(s, s) for s in before.ids.tolist()])
        new = ~np.isin(after.ids, before.ids)
        parents = before.nearest(after.means[new])[0]

        def carry(values: NDArray[Any]) -> NDArray[Any]:
            carried = np.zeros((len(after), *values.shape[1:]), values.dtype)
            carried[new] = values[parents]
            np.maximum.at(carried, heirs, values)
            return carried

        ceilings = {name: carry(values) for name, values in self.ceilings.items()}
        ceilings["unfamiliar"][new] = np.inf
        return replace(
            self,
            support=np.where(new, 1.0, carry(self.support)),
            ceilings=ceilings,
            state_periods=carry(self.state_periods),
        )

    def knows_period(self, rows: NDArray[np.int32], ports: Keys, periods: Floats) -> Flags:
        """Whether training showed this period in the same state, or on the same port."""
        steps = _steps(periods)
        return self.state_periods[rows, steps] | np.isin(mix(ports, steps), self.port_periods)


def _high(name: str) -> pl.Expr:
    return pl.col(name).filter(pl.col(name).is_finite()).quantile(QUANTILE, "higher")


def _rare(name: str) -> pl.Expr:
    """On a large network one record in a thousand is many a day. They would lift the threshold,
    and with it hide what the other signals see."""
    few = pl.col(name).filter(pl.col(name).is_finite()).top_k(FEW).min()
    return pl.max_horizontal(_high(name), few).alias(name)


def _recurring(name: str, rank: int) -> pl.Expr:
    levels = pl.col(name).sort(descending=True, nulls_last=True)
    recurring = levels.slice(rank - 1, 1).first().fill_null(0)
    return pl.min_horizontal(levels.first(), BURST * recurring).alias(name)


def _steps(periods: Floats) -> Integers:
    steps: Integers = np.round(np.log(periods) / PERIOD_STEP).astype(np.int64)
    return steps.clip(0, PERIOD_STEPS - 1)
