"""Everything that `update` remembers about entities, and the signals that it measures from that."""

import struct
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pipeline import hsmm
from pipeline.arrays import Floats, Integers
from pipeline.detector import timing
from pipeline.detector.model.version import Model
from pipeline.detector.order import order_surprise
from pipeline.detector.policy.episodes import EPISODE_FIELDS
from pipeline.detector.policy.habits import HABIT_FIELDS
from pipeline.detector.tracking import sequences
from pipeline.detector.tracking.entities import SHARDS
from pipeline.detector.tracking.table import Claims, Table
from pipeline.errors import RarepathError
from pipeline.keys import mix, text_keys
from pipeline.records.conn_state import UNANSWERED
from pipeline.records.schema import KDD

# Rows in each of the 48 shards.
ENTITIES = 1400
CHANNELS = 16_384
PORTS = 2048

_SIZES = struct.Struct("<5I")  # the bytes of an entity's row, then of each table's part


class Tracker:
    """Its memory is fixed. `dump`, `changes` and `apply` move shards to and from storage."""

    def __init__(self, model: Model) -> None:
        hops = model.settings.hops
        fields = [
            *sequences.ENTITY_FIELDS,
            *EPISODE_FIELDS,
            ("window", "i4", (hops + 1,)),
            ("surprises", "f4", (hops + 1,)),
            ("filter", "f4", (model.durations.hsmm.filter_size,)),
        ]
        self.entities = Table(fields, ENTITIES)
        self.channels = Table(timing.CHANNEL_FIELDS, CHANNELS)
        self.drifts = Table(timing.REPEAT_FIELDS, PORTS)
        self.habits = Table(HABIT_FIELDS, PORTS)

    def measure(self, model: Model, assigned: pl.DataFrame) -> tuple[Claims, dict[str, Any]]:
        """Move every entity on by its records, and return their rows and each record's signals."""
        signals = {
            name: assigned[name].to_numpy(writable=True)
            for name in ("key", "shard", "state", "distance", "isolation", "unfamiliar")
        }
        claims = self.entities.claim(signals["key"], signals["shard"])
        signals |= _untimed(assigned) if model.sensor == KDD else self._time(assigned, signals)
        signals["number"], signals["clock"], signals["fan_out"] = sequences.advance_clocks(
            self.entities.rows, *claims, signals["time"], signals["probe"]
        )
        signals |= self._follow(model, claims, signals["state"])
        signals["repeats"] = self._repeats(model, signals)
        return claims, signals

    def dump(self, shards: range = range(SHARDS)) -> bytes:
        return self._pack([table.dump(shards) for table in self._tables])

    def changes(self, shards: range = range(SHARDS)) -> bytes:
        """What has changed in these shards since the last call; empty if nothing has."""
        parts = [table.changes(shards) for table in self._tables]
        return self._pack(parts) if any(parts) else b""

    def clear(self, shards: range) -> None:
        for table in self._tables:
            table.clear(shards)

    def apply(self, packed: bytes) -> None:
        """Take in a dump, or changes."""
        if not packed:
            return
        row, *sizes = _SIZES.unpack_from(packed)
        if row != self.entities.rows.itemsize:
            raise RarepathError("the stored entities belong to a model with another number of hops")
        start = _SIZES.size
        for table, size in zip(self._tables, sizes, strict=True):
            table.apply(packed[start : start + size])
            start += size

    @property
    def _tables(self) -> tuple[Table, ...]:
        return self.entities, self.channels, self.drifts, self.habits

    def _pack(self, parts: list[bytes]) -> bytes:
        return b"".join([_SIZES.pack(self.entities.rows.itemsize, *map(len, parts)), *parts])

    def _time(self, flows: pl.DataFrame, signals: dict[str, Any]) -> dict[str, Any]:
        columns = flows.select(
            "ts",
            # A sensor writes a record when the connection ends, so ends come nearly in order.
            time=pl.col("ts") + pl.col("duration").fill_null(0),
            port=pl.col("dst_port").fill_null(-1),
            sent=pl.col("src_bytes").fill_null(0).cast(pl.Float64),
            internal=pl.col("direction") == "internal",
            inbound=pl.col("direction") == "inbound",
            unanswered=UNANSWERED,
        )
        timed = {column.name: column.to_numpy(writable=True) for column in columns}
        timed["port"] = mix(text_keys(flows["proto"]), timed["port"])
        keys = mix(signals["key"], timed["port"], text_keys(flows["peer"]))
        claims = self.channels.claim(keys, signals["shard"])
        timed["pace"], timed["rhythm"], timed["period"], timed["rhythm_age"], silences = (
            timing.follow_channels(self.channels.rows, *claims, timed.pop("ts"))
        )
        # Adding only what a channel has faded by makes the fan-out a count of distinct channels.
        faded = -np.expm1(-silences / sequences.FAN_OUT_SECONDS)
        timed["probe"] = np.where(timed.pop("unanswered"), faded, np.nan)
        timed["first_probe"] = claims.fresh & ~np.isnan(timed["probe"])
        return timed

    def _follow(self, model: Model, claims: Claims, states: Integers) -> dict[str, Any]:
        entities, (slots, fresh) = self.entities.rows, claims
        windows = sequences.slide(entities["window"], *claims, states)
        durations = model.durations
        restart = sequences.mark_version(entities, *claims, durations.version)
        surprise, duration_surprise = hsmm.advance(
            durations.hsmm, entities["filter"], slots, durations.symbols(states), restart
        )
        return {
            "window": windows,
            "dwell": sequences.count_dwell(entities, slots, ~fresh & (windows[:, -2] == states)),
            "order": order_surprise(model.window_rows(windows), model.hop_surprises),
            "entropy": sequences.window_means(entities["surprises"], slots, restart, surprise),
            "duration_surprise": duration_surprise,
        }

    def _repeats(self, model: Model, signals: dict[str, Any]) -> Floats:
        """How often lately the entity has sent, on this port, a record that fits no context."""
        repeats = np.zeros(len(signals["key"]))
        if model.sensor != KDD:
            drifting = signals["distance"] > model.settings.phi
            keys = mix(signals["key"][drifting], signals["port"][drifting])
            claims = self.drifts.claim(keys, signals["shard"][drifting])
            clocks = signals["clock"][drifting]
            repeats[drifting] = timing.count_repeats(self.drifts.rows, *claims, clocks)
        return repeats


def _untimed(rows: pl.DataFrame) -> dict[str, NDArray[Any]]:
    """KDD rows have no time, peer or port. The service stands in for the port."""
    count = len(rows)
    return {
        **{name: np.full(count, np.nan) for name in ("time", "probe")},
        "port": text_keys(rows["service"]),
        "period": np.ones(count),
        **{name: np.zeros(count) for name in ("sent", "pace", "rhythm", "rhythm_age")},
        **{name: np.zeros(count, bool) for name in ("internal", "inbound", "first_probe")},
    }
