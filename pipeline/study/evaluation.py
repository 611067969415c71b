"""The detector on labelled records, beside its own signals, baselines, peers and a control."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec

import polars as pl

from pipeline.alerts.settings import AlertSettings
from pipeline.detector.alerting import Alerter
from pipeline.detector.embedded import Detector, Scored
from pipeline.detector.exclusion import excluded
from pipeline.detector.model.checkpoint import Checkpoint
from pipeline.detector.settings import DetectorSettings
from pipeline.detector.stages.assign import SLICE
from pipeline.detector.stages.score import EVIDENCE, SCORES
from pipeline.detector.training import train
from pipeline.study.baselines import rarities, similarity_cost
from pipeline.study.ranking import Ranking, Truth
from pipeline.study.split import IS_ATTACK, Split

DEFAULT = "default"
BASELINES = ("trajectory", "edge_rarity", "node_rarity", "similarity")
# A user cannot select these as the score.
OTHER_SIGNALS = ("isolation", "unfamiliar", "repeats", "order", "pace", "fan_out", "rhythm")
SIGNALS = (*(name for name in SCORES if name not in (DEFAULT, *BASELINES)), *OTHER_SIGNALS)
PEER_PACKAGES = ("sklearn", "river")

Watch = Callable[[Scored], object]


@dataclass(frozen=True)
class Flagged:
    records: int
    flagged: float | None  # a share, or None of no records


@dataclass(frozen=True)
class Verdicts:
    """What one run made of the test records."""

    alerts: int
    benign: Flagged
    attack: Flagged
    unlabelled: Flagged
    families: dict[str, Flagged]
    default: Ranking | None  # ranking takes both benign records and attacks

    @classmethod
    def of(cls, scores: pl.DataFrame, alerts: int, truth: Truth) -> "Verdicts":
        flagged = scores["flagged"].to_numpy()
        benign, attack, unlabelled = (
            Flagged(int(side.sum()), float(flagged[side].mean()) if side.any() else None)
            for side in (truth.benign, truth.attack, ~truth.benign & ~truth.attack)
        )
        families = truth.by_family({"flagged": flagged[truth.attack]}).iter_rows(named=True)
        return cls(
            alerts=alerts,
            benign=benign,
            attack=attack,
            unlabelled=unlabelled,
            families={row.pop("family"): Flagged(**row) for row in families},
            default=truth.rank(scores[DEFAULT]) if truth.two_sided else None,
        )


@dataclass(frozen=True)
class Evaluation:
    train_records: int
    train_attacks: int
    test_records: int
    states: int  # after training
    flagged_by: str  # the selected score
    detector: Verdicts
    # shuffled, peers, baselines, signals and without, each by name; empty if nothing can be ranked
    comparisons: dict[str, dict[str, Ranking]]


def evaluate(
    split: Split,
    settings: DetectorSettings,
    *,
    frozen: bool = False,
    progress: Callable[[str], object] = lambda step: None,
    watch: Watch | None = None,
) -> Evaluation:
    """`watch` is shown the test records as they are scored."""
    split = Split(split.train.filter(~excluded(split.train, settings.exclude)), split.test)
    truth = Truth(split.test["label"])
    progress(f"training on {len(split.train):,} records")
    trained = train(split.train, settings)
    progress(f"scoring {len(split.test):,} records")
    scores, alerts = run(trained, split.test, frozen=frozen, watch=watch)
    comparisons = {}
    if truth.two_sided:
        progress("training and scoring again, on shuffled records")
        comparisons["shuffled"] = {DEFAULT: _control(split.shuffled(), settings, frozen)}
        if all(map(find_spec, PEER_PACKAGES)):
            from pipeline.study.peers import peer_scores

            progress("running the peers")
            peers = peer_scores(trained.model, split)
            comparisons["peers"] = {name: truth.rank(peer) for name, peer in peers.items()}
        comparisons |= {
            "baselines": {name: truth.rank(scores[name]) for name in BASELINES},
            "signals": {name: truth.rank(scores[name]) for name in SIGNALS},
            "without": {
                name: truth.rank(scores.select(_without(name)).to_series())
                for name in EVIDENCE
                if (scores[f"evidence_{name}"] > 0).any()
            },
        }
    return Evaluation(
        train_records=len(split.train),
        train_attacks=len(split.train.filter(IS_ATTACK)),
        test_records=len(split.test),
        states=len(trained.model.contexts),
        flagged_by=settings.score,
        detector=Verdicts.of(scores, alerts, truth),
        comparisons=comparisons,
    )


def run(
    trained: Checkpoint, records: pl.DataFrame, *, frozen: bool = False, watch: Watch | None = None
) -> tuple[pl.DataFrame, int]:
    """Every score, signal, baseline and verdict of each record, and the number of alerts."""
    detector, parts = Detector(trained, frozen=frozen), []
    alerter, opened = Alerter(AlertSettings(openings_only=True)), set[str]()
    for batch in records.drop("label").iter_slices(SLICE):
        for scored in detector.process(batch):
            if watch:
                watch(scored)
            opened.update(alert["rarepath"]["alert_id"] for alert in alerter.follow(scored, 0))
            windows = scored.model.current_windows(scored.records["window"].to_numpy())
            parts.append(
                scored.records.select(
                    *("key", "flagged", "^evidence_.*$", *OTHER_SIGNALS),
                    *(score.alias(name) for name, score in SCORES.items()),
                    **rarities(scored.model.chain, windows),
                )
            )
    similarity = similarity_cost(trained.model.settings.hops).over("key")
    return pl.concat(parts).with_columns(similarity=similarity), len(opened)


def _control(shuffled: Split, settings: DetectorSettings, frozen: bool) -> Ranking:
    # The baseline has been through `exclude`, and shuffling has moved its records in time.
    trained = train(shuffled.train, settings.model_copy(update={"exclude": ()}))
    scores, _ = run(trained, shuffled.test, frozen=frozen)
    return Truth(shuffled.test["label"]).rank(scores[DEFAULT])


def _without(left_out: str) -> pl.Expr:
    """The default score of the same run, without one kind. What was learned stays as it is."""
    terms = [pl.col(f"evidence_{name}").cast(pl.Float64) for name in EVIDENCE if name != left_out]
    return pl.max_horizontal(terms)
