"""How much the fleet's figures owe to each term, and to having chosen the weights on the fleet.

    python -m tests.benchmarks.bench_weights ablation   each term switched off in turn
    python -m tests.benchmarks.bench_weights left-out   weights chosen without each capture in turn

For the second, every weight is drawn anew around its value in the table, many times over. For each
capture, the draw that does best on all the others is then judged on that capture alone. The table's
own weights are not among the draws. The measures were designed with every capture in view, which
no such test can undo.
"""

import os
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pipeline.detector.settings import DetectorSettings
from pipeline.ranking.weights import TERMS
from tests.benchmarks import fleet

DRAWS, SPREAD = 24, 0.2  # the deviation of the logarithm of each weight
COST_OF_A_FALSE_ALERT = 0.05  # against 1 for finding every attack


class Trial(NamedTuple):
    hunted: fleet.Hunted
    clean: fleet.Detected
    dirty: fleet.Detected


class Outcome(NamedTuple):
    """On some of the captures."""

    false_above: list  # for each attack: the false leads above it, or None
    found: list  # for each attack, with a clean morning
    named: list
    false: int
    found_dirty: list
    false_dirty: int

    @classmethod
    def of(cls, day, trial, captures):
        attacks = [attack for attack in day.attacks if attack.capture in captures]
        clean, dirty = trial.clean, trial.dirty
        return cls(
            [trial.hunted.false_above[attack.name] for attack in attacks],
            [bool(clean.found_as[attack.name]) for attack in attacks],
            [not set(attack.kinds).isdisjoint(clean.found_as[attack.name]) for attack in attacks],
            sum(len(clean.false_alerts.get(capture, ())) for capture in captures),
            [bool(dirty.found_as[attack.name]) for attack in attacks],
            sum(len(dirty.false_alerts.get(capture, ())) for capture in captures),
        )

    def __add__(self, other):
        return Outcome(*(ours + theirs for ours, theirs in zip(self, other, strict=True)))

    @property
    def average_precision(self):
        counts = sorted(count for count in self.false_above if count is not None)
        return sum(n / (n + count) for n, count in enumerate(counts, 1)) / len(self.false_above)

    @property
    def merit(self):
        found = np.mean(self.found) + np.mean(self.found_dirty)
        false = COST_OF_A_FALSE_ALERT * (self.false + self.false_dirty)
        return self.average_precision + found - false

    def __str__(self):
        near = np.mean(
            [count is not None and count <= fleet.PATIENCE for count in self.false_above]
        )
        return (
            f"hunt: found {near:.2f}, precision {self.average_precision:.2f}; "
            f"detect: found {np.mean(self.found):.2f}, named {np.mean(self.named):.2f}, "
            f"{self.false} false; dirty: found {np.mean(self.found_dirty):.2f}, "
            f"{self.false_dirty} false"
        )


def tried(day, ignore=()):
    settings = DetectorSettings(ignore=ignore)
    return Trial(
        fleet.hunted(day, settings),
        fleet.detected(day, settings),
        fleet.detected(day, settings, dirty=True),
    )


def captures_of(day):
    return {*day.captures.values(), *(attack.capture for attack in day.attacks), ""}


def ablation(day):
    whole = str(Outcome.of(day, tried(day), captures_of(day)))
    print(f"{'all terms':18} {whole}", flush=True)
    for term in TERMS:
        without = str(Outcome.of(day, tried(day, (term,)), captures_of(day)))
        print(f"{term:18} {'the same' if without == whole else without}", flush=True)


def left_out(day):
    table, random, trials = TERMS.copy(), np.random.default_rng(0), []
    for _ in range(DRAWS):
        for name, term in table.items():
            TERMS[name] = term._replace(weight=term.weight * random.lognormal(0, SPREAD))
        trials.append(tried(day))
    TERMS.update(table)
    captures, judged = captures_of(day), Outcome([], [], [], 0, [], 0)
    for capture in sorted(captures):
        best = max(trials, key=lambda trial: Outcome.of(day, trial, captures - {capture}).merit)
        judged += Outcome.of(day, best, {capture})
    print(f"each capture left out: {judged}")
    outcomes = sorted((Outcome.of(day, each, captures) for each in trials), key=lambda o: o.merit)
    print(f"the median draw:       {outcomes[DRAWS // 2]}")
    print(f"the worst draw:        {outcomes[0]}")


if __name__ == "__main__":
    the_day = fleet.load(Path(os.environ["RAREPATH_DATA"]))
    for name in sys.argv[1:] or ("left-out", "ablation"):
        {"ablation": ablation, "left-out": left_out}[name](the_day)
