"""Why a record was flagged: how it differs from its state, and the path that it took."""

import math
from typing import Any

import numpy as np
import polars as pl

from pipeline.detector.model.version import Model
from pipeline.markov import PADDING
from pipeline.states.encoding import CATEGORY_WEIGHT, Vectors
from pipeline.words import rounded, size, span

FEATURES = 5
NOTABLE = 1.0  # A feature is shown if it differs from its state by this many deviations.


def explain(model: Model, records: pl.DataFrame) -> list[dict[str, Any]]:
    """The `features` and the `path` of each finding's record that this version has ranked."""
    kind = model.record_kind
    values = records.select(*kind.amounts, **kind.categories).to_dicts()
    vectors = model.encoding.encode(records).vectors
    windows = model.current_windows(records["window"].to_numpy())
    lookups = records["lookup"] if kind.has_hosts else [False] * len(records)
    chosen = {"signals": [{"name": model.settings.score, "share": 1.0}]}
    explanations = []
    for observed, vector, found, window, lookup in zip(
        values, vectors, records["kind"], windows, lookups, strict=True
    ):
        # Only for these kinds do the states before a record say why it was flagged.
        states = window[window != PADDING].tolist() if found in ("order", "streak") else []
        features = [] if lookup else _differences(model, int(window[-1]), vector, observed)
        explanation = {"features": features, "path": _paths(model, states)}
        explanations.append(
            explanation if model.settings.score == "default" else explanation | chosen
        )
    return explanations


def describe_state(model: Model, state: int) -> str:
    """Describe a state as traffic, such as `tcp/443 SF, about 2 kB out, 31 kB in`."""
    usual = _Usual(model, state)
    where, outcome = model.record_kind.traffic(usual.category)
    amounts = {"out": usual.amount("src_bytes"), "in": usual.amount("dst_bytes")}
    sizes = ", ".join(f"{size(count)} {way}" for way, count in amounts.items() if count >= 1)
    traffic = where if outcome in (None, "", "-") else f"{where} {outcome}"
    return f"{traffic}, about {sizes}" if sizes else f"{traffic}, no data"


class _Usual:
    """The centre of a state, in the units of a record."""

    def __init__(self, model: Model, state: int) -> None:
        self._encoding, self._amounts = model.encoding, model.record_kind.amounts
        self.mean = model.contexts.means[model.rows(np.array([state]))[0]]

    def amount(self, name: str) -> float:
        place = self._amounts.index(name)
        return math.expm1(self.mean[place] * self._encoding.deviations[place])

    def category(self, name: str) -> str | None:
        """The value that most of the state's records have, if there is one with a name."""
        shares = self.mean[self._encoding.blocks[name]][:-1] / CATEGORY_WEIGHT
        place = int(shares.argmax())
        return self._encoding.categories[name].named[place] if shares[place] > 0.5 else None


def _differences(
    model: Model, state: int, vector: Vectors, observed: dict[str, Any]
) -> list[dict[str, str]]:
    if state == PADDING:
        return []
    usual, blocks = _Usual(model, state), model.encoding.blocks
    offsets = vector - usual.mean
    gaps = dict(zip(model.record_kind.amounts, np.abs(offsets).tolist(), strict=False))
    # A category's one positive offset is large if the record's value is rare in the state.
    gaps |= {name: float(offsets[block].max()) for name, block in blocks.items()}
    widest = sorted(gaps, key=lambda name: -gaps[name])[:FEATURES]
    return [
        {"name": name, "value": observed[name], "usual": usual.category(name) or "various"}
        if name in blocks
        else {
            "name": name,
            "value": _amount(name, observed[name] or 0),
            "usual": _amount(name, usual.amount(name)),
        }
        for name in widest
        if gaps[name] > NOTABLE
    ]


def _amount(name: str, value: float) -> str:
    if name.endswith("_bytes"):
        return size(value)
    return span(value) if name == "duration" else rounded(value)


def _paths(model: Model, observed: list[int]) -> dict[str, Any]:
    """Beside the observed path, the most probable one with the same ends and length."""
    hops = len(observed) - 1
    best = model.chain.most_probable(observed[0], observed[-1], hops) if hops > 0 else None
    paths = {"observed": observed, "most_probable": list(best.states) if best else []}
    names = {state: describe_state(model, state) for state in set().union(*paths.values())}
    return {name: _steps(model, states, names) for name, states in paths.items()}


def _steps(model: Model, states: list[int], names: dict[int, str]) -> list[dict[str, Any]]:
    steps: list[dict[str, Any]] = [{"state": state, "traffic": names[state]} for state in states]
    if len(states) > 1:
        seen = model.chain.edge_count(states[:-1], states[1:]).tolist()
        left = model.chain.out_count(states[:-1]).tolist()
        for step, count, total in zip(steps[1:], seen, left, strict=True):
            step["probability"] = float(f"{count / total:.3g}") if count else 0.0
    return steps
