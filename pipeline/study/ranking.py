"""How well a score ranks attacks above benign records. Higher scores are stranger."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from pipeline.records.schema import BENIGN
from pipeline.study.families import family_of

# Each false-positive rate, as one benign record in so many.
RATES = {"0.1%": 1000, "1%": 100, "5%": 20}


@dataclass(frozen=True)
class FamilyRanking:
    auc: float
    recall: dict[str, float]  # by false-positive rate


@dataclass(frozen=True)
class Ranking(FamilyRanking):
    average_precision: float
    families: dict[str, FamilyRanking]  # each against all benign records; the largest first


class Truth:
    """What the labels say. A record without one is scored, but counts on neither side."""

    def __init__(self, labels: pl.Series) -> None:
        self.benign = labels.eq_missing(BENIGN).to_numpy()
        self.attack = (labels.fill_null(BENIGN) != BENIGN).to_numpy()
        attacks = labels.filter(self.attack)
        families = {label: family_of(label) or label for label in attacks.unique()}
        members = attacks.replace(families)
        self._names, self._family = members.unique().sort(), members.rank("dense").to_numpy() - 1

    @property
    def two_sided(self) -> bool:
        return bool(self.benign.any() and self.attack.any())

    def by_family(self, columns: dict[str, ArrayLike]) -> pl.DataFrame:
        """For each `family`, its `records` and the mean of each column, which has one value for
        each attack record."""
        # Polars sums in parallel, and so its last bits would differ from run to run.
        sizes = np.bincount(self._family)
        means = {name: np.bincount(self._family, each) / sizes for name, each in columns.items()}
        table = pl.DataFrame({"family": self._names, "records": sizes, **means})
        return table.sort("records", descending=True, maintain_order=True)

    def rank(self, scores: ArrayLike) -> Ranking:
        """Needs both sides. No threshold parts equal scores, and in the AUC a tie counts half."""
        values = np.asarray(scores)
        benign, attacks = np.sort(values[self.benign]), values[self.attack]
        below = np.searchsorted(benign, attacks, "left")
        outranked = (below + np.searchsorted(benign, attacks, "right")) / 2 / len(benign)
        caught = {rate: attacks > benign[-1 - len(benign) // one] for rate, one in RATES.items()}
        hits = len(attacks) - np.searchsorted(np.sort(attacks), attacks, "left")
        families = self.by_family({"auc": outranked, **caught})
        return Ranking(
            auc=float(outranked.mean()),
            recall={rate: float(which.mean()) for rate, which in caught.items()},
            average_precision=float(np.mean(hits / (hits + len(benign) - below))),
            families={
                row["family"]: FamilyRanking(row["auc"], {rate: row[rate] for rate in RATES})
                for row in families.iter_rows(named=True)
            },
        )
