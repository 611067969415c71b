"""Sweeps: failures that mean nothing on one host, counted over all hosts.

One outside address may probe each of many hosts once, and a flood may forge a new inside address
for each packet. Millions of such rows can come, so they are counted in NumPy.
"""

import numpy as np
import polars as pl

from pipeline.alerts.correlation.bounded_map import BoundedMap
from pipeline.columns import extended, without
from pipeline.durations import HOUR
from pipeline.ranking.findings import TERM_NAMES
from pipeline.ranking.weights import NATS, SCALES, TERMS, WEAK

WINDOW = 4 * HOUR  # seconds from a subject's first probe, after which it is counted anew
MAX_SUBJECTS = 16_384


class Sweeps:
    def __init__(self) -> None:
        self.memory = BoundedMap(tuple[float, int], MAX_SUBJECTS)  # when it began, and its probes

    def scored(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Give each probe the score of its subject's count so far, and drop the weak ones."""
        if not len(places := np.flatnonzero(rows["probe"].to_numpy())):
            return rows
        subjects, clocks = (rows[name].to_numpy()[places] for name in ("subject", "clock"))
        counts, since = np.zeros((2, len(places)))
        order = np.argsort(subjects, kind="stable")
        for own in np.split(order, np.flatnonzero(np.diff(subjects[order])) + 1):
            counts[own], since[own] = self._count(int(subjects[own[0]]), clocks[own])

        inbound = (rows["direction"] == "inbound").to_numpy()[places]
        changed = {
            name: rows[name].to_numpy(writable=True).copy()
            for name in ("terms", "score", "due", "since", "connections")
        }
        # Strangers come and go all day, so a flood of them counts as one host's connections do.
        sweep = TERMS["fan_out"].weight * np.log1p(counts / SCALES["fan_out"]) * inbound
        flood = TERMS["pace"].weight * np.log1p(counts / SCALES["pace"]) * ~inbound
        changed["terms"][places, TERM_NAMES.index("fan_out")] = sweep
        changed["terms"][places, TERM_NAMES.index("pace")] = flood
        changed["score"][places] = (sweep + flood) / NATS
        # A report is due each time that the count has grown by an eighth of a doubling.
        steps = np.floor(8 * np.log2([counts, counts + 1]))
        changed["due"][places] = steps[0] != steps[1]
        changed["since"][places], changed["connections"][places] = since, counts
        rescored = extended(without(rows, *changed), **changed)
        return rescored.filter(~rows["probe"] | (rescored["score"] >= WEAK))

    def _count(self, subject: int, clocks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        counts, since, place = np.zeros(len(clocks)), np.zeros(len(clocks)), 0
        began, before = self.memory.get(subject) or (float(clocks[0]), 0)
        while place < len(clocks):
            if abs(clocks[place] - began) > WINDOW:
                began, before = float(clocks[place]), 0
            late = np.flatnonzero(np.abs(clocks[place:] - began) > WINDOW)
            within = int(late[0]) if len(late) else len(clocks) - place
            counts[place : place + within] = before + 1 + np.arange(within)
            since[place : place + within] = began
            place, before = place + within, before + within
        self.memory[subject] = began, before
        return counts, since
