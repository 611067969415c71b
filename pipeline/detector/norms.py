"""What training showed to be ordinary: how far each signal goes, and which rhythms occur."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pipeline.detector.keys import Keys, mix
from pipeline.detector.sequences import Flags, Floats, Integers

QUANTILE = 0.999
STATE_SIGNALS = ("dwell", "pace", "fan_out", "sent")  # have a ceiling in each state
NETWORK_SIGNALS = ("repeats", "order", "entropy", "reach", "fan_in")  # have one for all states

RHYTHMIC = 10.0  # nats of rhythm, from which a training record's period becomes known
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
            limits=dict.fromkeys(NETWORK_SIGNALS, 0.0),
            state_periods=np.zeros((len(support), PERIOD_STEPS), bool),
            port_periods=np.empty(0, np.uint64),
        )

    def fitted(self, signals: pl.DataFrame, states: Integers) -> Self:
        highest = signals.group_by("state").agg(pl.col(STATE_SIGNALS).quantile(QUANTILE, "higher"))
        table = pl.DataFrame({"state": states}).join(
            highest, "state", how="left", maintain_order="left"
        )
        limits = signals.with_columns(fan_in=pl.col("fan_out") * pl.col("inbound")).select(
            pl.col(name).filter(pl.col(name).is_finite()).quantile(QUANTILE).fill_null(0)
            for name in NETWORK_SIGNALS
        )
        rhythmic = pl.col("rhythm") >= RHYTHMIC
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
            ceilings={name: table[name].fill_null(0).to_numpy() * 1.0 for name in STATE_SIGNALS},
            limits=limits.row(0, named=True),
            state_periods=state_periods,
            port_periods=np.unique(np.concatenate(port_periods)),
        )

    def carried(self, before: Integers, after: Integers, merged: Mapping[int, int]) -> Self:
        """The norms for a changed set of states. A merged state keeps the higher of each value.

        A new state has full support, since several hosts founded it, and no ceilings of its own.
        """
        heirs = np.searchsorted(after, [merged.get(state, state) for state in before.tolist()])

        def carry(values: NDArray[Any]) -> NDArray[Any]:
            carried = np.zeros((len(after), *values.shape[1:]), values.dtype)
            np.maximum.at(carried, heirs, values)
            return carried

        return replace(
            self,
            support=np.where(np.isin(after, before), carry(self.support), 1.0),
            ceilings={name: carry(values) for name, values in self.ceilings.items()},
            state_periods=carry(self.state_periods),
        )

    def knows_period(self, rows: NDArray[np.int32], ports: Keys, periods: Floats) -> Flags:
        """Whether training showed this period in the same state, or on the same port."""
        steps = _steps(periods)
        return self.state_periods[rows, steps] | np.isin(mix(ports, steps), self.port_periods)


def _steps(periods: Floats) -> Integers:
    steps: Integers = np.round(np.log(periods) / PERIOD_STEP).astype(np.int64)
    return steps.clip(0, PERIOD_STEPS - 1)
