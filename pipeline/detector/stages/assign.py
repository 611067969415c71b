"""The first stage: each record's entity, its state, and how far it is from that state."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from pipeline.columns import extended, filtered, without
from pipeline.detector.model.version import Model
from pipeline.detector.tracking.entities import identify
from pipeline.errors import RarepathError

SLICE = 50_000  # records whose vectors and distances are held at once


def assign(model: Model, records: pl.DataFrame) -> pl.DataFrame:
    """Add the columns of `identify`, and `state`, `distance`, `isolation` and `unfamiliar`."""
    return with_states(model, unlabelled(records, model.settings.home_net))


def unlabelled(records: pl.DataFrame, home_net: Sequence[str]) -> pl.DataFrame:
    """Identify the records. The label is dropped here, so no later stage can see it."""
    return identify(without(records, "label"), home_net)


def with_states(model: Model, identified: pl.DataFrame) -> pl.DataFrame:
    if (sensor := identified["sensor"][0]) != model.sensor:
        raise RarepathError(
            f"these are {sensor} records, and the model is for {model.sensor}; sensors count "
            f"differently, so train a model on {sensor} records"
        )
    return pl.concat([locate(model, part) for part in identified.iter_slices(SLICE)])


def locate(model: Model, identified: pl.DataFrame) -> pl.DataFrame:
    """A lookup has no state of its own, and is given the first."""
    count, features = len(identified), identified[model.record_kind.feature_columns]
    flows = ~identified["lookup"].to_numpy() if "lookup" in identified else np.ones(count, bool)
    rows, (distances, isolations, unfamiliar) = np.zeros(count, int), np.zeros((3, count))
    if flows.any():
        some = features if flows.all() else filtered(features, flows)
        vectors, unfamiliar[flows] = model.encoding.encode(some)
        located = model.contexts.locate(vectors, model.baseline.support)
        rows[flows], distances[flows], isolations[flows] = located
    return extended(
        identified,
        state=model.contexts.ids[rows],
        distance=distances.astype(np.float32),
        isolation=isolations.astype(np.float32),
        unfamiliar=unfamiliar.astype(np.float32),
    )
