"""Dividing labelled records into a baseline to learn from and later records to judge."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from pipeline.errors import RarepathError
from pipeline.records.kinds import kind_of_batch
from pipeline.records.schema import BENIGN, END

BENIGN_FOR_EACH_ATTACK = 50  # in a dirty baseline, at least

IS_BENIGN = pl.col("label").eq_missing(BENIGN)
IS_ATTACK = pl.col("label").fill_null(BENIGN) != BENIGN
_DURATION = pl.col("duration").fill_null(0)


@dataclass(frozen=True)
class Split:
    train: pl.DataFrame
    test: pl.DataFrame

    @classmethod
    def of(
        cls, records: pl.DataFrame, past: pl.DataFrame | None = None, *, dirty: bool = False
    ) -> Self:
        """Test on `records`. Without a `past` to train on, their beginning serves as one."""
        if records["label"].null_count() == len(records):
            raise RarepathError(
                "these records have no labels, so there is nothing to measure against; "
                "add a `label` column, or score them with `rarepath detect`"
            )
        records = _as_written(records)
        if past is None:
            cut = _cut(records)
            past, records = records[:cut], records[cut:]
        return cls(_baseline(_as_written(past), dirty), records)

    def shuffled(self) -> Self:
        """The same records with no sequence in them, on either side."""
        return type(self)(_shuffled(self.train), _shuffled(self.test))


def _as_written(records: pl.DataFrame) -> pl.DataFrame:
    """A sensor writes a flow when it ends. Published captures are often sorted otherwise."""
    return records.sort(END, maintain_order=True) if kind_of_batch(records).has_hosts else records


def _cut(records: pl.DataFrame) -> int:
    """KDD is cut as in the paper. A capture may be nearly all attack, so its benign flows count."""
    benign = records.select(IS_BENIGN.arg_true()).to_series()
    if benign.is_empty():
        raise RarepathError(
            "no record is labelled benign, so there is nothing to learn from; "
            "label the ordinary records `benign`, or add --train FILE"
        )
    return int(benign[len(benign) // 3]) if kind_of_batch(records).has_hosts else len(records) // 4


def _baseline(past: pl.DataFrame, dirty: bool) -> pl.DataFrame:
    """The benign records or, in a log that calls none benign, those without a label."""
    benign, attack = past.select(benign=IS_BENIGN, attack=IS_ATTACK).to_numpy().T
    kept = benign.copy() if benign.any() else ~attack
    if dirty and (room := kept.sum() // BENIGN_FOR_EACH_ATTACK):
        attacks = np.flatnonzero(attack)
        kept[attacks[:: len(attacks) // room + 1]] = True
    return past.filter(kept)


def _shuffled(records: pl.DataFrame) -> pl.DataFrame:
    """Each flow ends when the flow whose place it takes did, so that time still runs forward."""
    shuffled = records[np.random.default_rng(0).permutation(len(records))]
    if not kind_of_batch(records).has_hosts:
        return shuffled
    return shuffled.with_columns(ts=records.select(END).to_series() - _DURATION)
