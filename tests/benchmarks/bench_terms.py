"""What each of the papers' scores is worth as a term: `bench_terms [PAGE]`.

Every row is a whole run of the detector, with one term left out or one score added as a term.
Given the path of docs/research/evaluation.md, it updates the table there.
"""

import os
import sys
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import polars as pl

from pipeline.detector.embedded import Detector
from pipeline.detector.learning import measuring
from pipeline.detector.settings import DetectorSettings
from pipeline.detector.stages.score import SCORES
from pipeline.detector.training import train
from pipeline.ranking import oddness
from pipeline.ranking.weights import STATES, TERMS
from pipeline.records.schema import END
from pipeline.records.simulator import DAY, Office, simulate, spread
from pipeline.signals import states
from pipeline.signals.metrics import search
from pipeline.study.ranking import Truth
from pipeline.study.split import Split
from tests.benchmarks import fleet
from tests.benchmarks.public import PUBLIC, markdown, publish, read

CANDIDATES = ("metric1", "metric2", "metric3", "entropy", "duration", "unfamiliar", "repeats")
MAX_COST = 30.0  # nats, in place of the cost of an impossible path
ORDER_ATTACKS = 8


def measure_of(name, frame):
    """As other terms are measured: ln(1 + score)."""
    score = SCORES.get(name, pl.col(name))
    return frame.select(score.clip(0, MAX_COST).log1p()).to_series().to_numpy()


@contextmanager
def added(name, centre):
    """Give every finding of states one more term of weight 1, which is 0 at `centre`."""
    follow, of_states, latest = states.follow, oddness.of_states, {}

    def following(model, seen):
        found = follow(model, seen)
        measures = found.oddness._asdict()
        if name.startswith("metric"):
            measures |= search(model, found.window)._asdict()
        latest["nats"] = measure_of(name, pl.DataFrame(measures)) - centre
        return found

    def with_term(*arguments):
        for evidence in of_states(*arguments):
            first, values = next(iter(evidence.terms.items()))
            more = {first: values + latest["nats"] / TERMS[first].weight}
            yield evidence._replace(terms=evidence.terms | more)

    with ExitStack() as stack:
        for module in (states, measuring):
            stack.enter_context(patch.object(module, "follow", following))
        for module in (oddness, measuring):
            stack.enter_context(patch.object(module, "of_states", with_term))
        yield


class Case:
    """Records to train on and to test on. Flows are trained on once, for all the variants."""

    def __init__(self, past, later):
        self.past, self.later, self.checkpoint = past, later, train(past, DetectorSettings())
        self._usual = scored(self.checkpoint, past.tail(5000), frozen=True)

    @contextmanager
    def varied(self, without, extra):
        """The checkpoint to start from, while the ranking is changed."""
        settings, model = DetectorSettings(ignore=without), self.checkpoint.model
        with added(extra, measure_of(extra, self._usual).mean()) if extra else nullcontext():
            if model.record_kind.has_hosts:
                yield replace(self.checkpoint, model=replace(model, settings=settings))
            else:  # Their threshold comes from training.
                yield train(self.past, settings)

    def figures(self, *variant):
        """The AUC, and the shares of attacks and of benign records that are flagged."""
        with self.varied(*variant) as checkpoint:
            records = scored(checkpoint, self.later, metrics=False)
        truth, flagged = Truth(self.later["label"]), records["flagged"].to_numpy()
        shares = (flagged[side].mean() for side in (truth.attack, truth.benign))
        return truth.rank(records["score"]).auc, *shares

    def alerts(self, *variant):
        with self.varied(*variant) as checkpoint:
            return fleet.alerts_of(checkpoint, self.later)


def scored(checkpoint, records, **options):
    parts = Detector(checkpoint, **options).process(records)
    return pl.concat(part.records for part in parts if len(part.records))


def labelled_cases(data):
    splits = {name: Split.of(*read(data, name)) for name in PUBLIC}
    return {
        name: Case(split.train, split.test)
        for name, split in splits.items()
        if Truth(split.test["label"]).two_sided
    }


def order_case():
    """All the attacks fall on one day, so that the chain has learned nothing from the first."""
    office = Office(hosts=50, days=8, seed=1)
    attacks = spread(office, 7 * DAY, 8 * DAY, ["order"] * ORDER_ATTACKS)
    records, past = pl.concat(simulate(office, attacks)), office.start + 7 * DAY > END
    attackers = {office.address(attack.host) for attack in attacks}
    return Case(records.filter(past), records.filter(~past)), attackers


def main():
    data = Path(os.environ["RAREPATH_DATA"])
    labelled, day, (order, attackers) = labelled_cases(data), fleet.load(data), order_case()
    with_hosts = [c for c in labelled.values() if c.checkpoint.model.record_kind.has_hosts]
    hostile = pl.any_horizontal(attack.rows for attack in day.attacks).any().over("id", "src_ip")
    morning, afternoon = day.records.filter(END < fleet.NOON), day.records.filter(END >= fleet.NOON)
    joined = Case(morning.filter(~hostile), afternoon)

    variants = {"The default": ((), None)}
    variants |= {f"Without `{name}`": ((name,), None) for name in STATES}
    variants |= {f"With `{name}`": ((), name) for name in CANDIDATES}
    rows = []
    for title, variant in variants.items():
        figures = [labelled[name].figures(*variant) for name in ("KDD'99", "NSL-KDD")]
        figures.append(np.mean([case.figures(*variant) for case in with_hosts], axis=0))
        named = {host for alert in order.alerts(*variant) for host in alert["host"]["ip"]}
        alerts = joined.alerts(*variant)
        found = sum(any(map(attack.is_in, alerts)) for attack in day.attacks)
        rows.append(
            (
                title,
                *("{:.3f} / {:.1%} / {:.1%}".format(*each) for each in figures),
                f"{len(named & attackers)} / {len(named - attackers)}",
                f"{found} / {sum(map(day.is_false, alerts))}",
            )
        )
        print(*rows[-1], sep=" | ", file=sys.stderr, flush=True)
    header = "", "KDD'99", "NSL-KDD", "Captures", "`order` attacks", "Fleet"
    publish({"terms": markdown(header, rows)}, sys.argv[1:])


if __name__ == "__main__":
    main()
