"""pcStream's contexts, fitted and immutable, and the distance from a record to each."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from pipeline.compiled import compiled, compiled_part
from pipeline.runs import runs
from pipeline.states.encoding import Vectors

COMPONENTS = 4  # A context keeps at most this many principal components.
IN_CACHE = 128  # records whose distances to all contexts are held at once
MAX_INT32 = 2**31 - 1
VARIANCE_FLOOR = 0.1  # a run of identical records has no variance of its own


class Shape(NamedTuple):
    """One context as probabilistic PCA. Unused components are zero."""

    mean: NDArray[np.float32]  # (width,)
    components: NDArray[np.float32]  # (COMPONENTS, width), orthonormal
    variances: NDArray[np.float32]  # (COMPONENTS + 1,); the last is for all other directions


class Location(NamedTuple):
    rows: NDArray[np.int64]  # the nearest context's row
    distances: NDArray[np.float64]
    isolations: NDArray[np.float64]


def fit_shape(observations: Vectors, rho: float) -> Shape:
    """Keep the fewest principal components that hold a share `rho` of the variance."""
    width = observations.shape[1]
    mean = observations.mean(axis=0, dtype=np.float64)
    varying = np.flatnonzero((observations != observations[0]).any(axis=0))
    centred = observations[:, varying] - mean[varying]
    spectrum, axes = np.linalg.eigh(centred.T @ centred / len(observations))
    spectrum, axes = spectrum[::-1], axes[:, ::-1]
    needed = int(np.searchsorted(np.cumsum(spectrum), rho * spectrum.sum())) + 1
    kept = min(needed, COMPONENTS, len(varying))
    components = np.zeros((COMPONENTS, width), np.float32)
    components[:kept, varying] = axes[:, :kept].T
    variances = np.full(COMPONENTS + 1, spectrum[kept:].sum() / max(width - kept, 1), np.float32)
    variances[:kept] = spectrum[:kept]
    return Shape(mean.astype(np.float32), components, np.maximum(variances, VARIANCE_FLOOR))


@dataclass(frozen=True)
class Contexts:
    """The state space: `ids[i]` is the state of the context in row i of the other arrays."""

    ids: NDArray[np.int64]  # ascending
    means: NDArray[np.float32]  # (contexts, width)
    components: NDArray[np.float32]  # (contexts, COMPONENTS, width)
    variances: NDArray[np.float32]  # (contexts, COMPONENTS + 1)

    @classmethod
    def of(cls, ids: Sequence[int], shapes: Sequence[Shape]) -> Self:
        means, components, variances = map(np.array, zip(*shapes, strict=True))
        return cls(np.array(ids, np.int64), means, components, variances)

    def __len__(self) -> int:
        return len(self.ids)

    def nearest(self, vectors: Vectors) -> tuple[NDArray[np.intp], NDArray[np.float32]]:
        """The row of each record's nearest context, and the distance to it."""
        squares = _squared_distances(vectors, *self._projection)
        rows = squares.argmin(axis=1)
        return rows, np.sqrt(squares[np.arange(len(rows)), rows])

    def locate(self, vectors: Vectors, support: NDArray[np.float64]) -> Location:
        """Each record's nearest context, its distance from that, and its isolation.

        The isolation is the mean distance to the nearest contexts that have a `support` of 1
        between them, weighted by it. It is the distance itself next to a well-supported context,
        and stays large next to one that a few stray records founded.
        """
        firsts, run = runs(vectors)
        distinct = vectors if len(firsts) == len(vectors) else vectors[firsts]
        rows, distances, isolations = _locate(distinct, self._projection, support)
        return Location(rows[run], distances[run], isolations[run])

    @cached_property
    def _projection(self) -> tuple[NDArray[np.float32], ...]:
        """Weights and offsets that take x to v.(x - mean) for each component v, and to
        |x - mean|^2 - |x|^2; and the factor of each in the squared distance."""
        means = self.means[:, None, :].astype(np.float64)
        weights = np.concatenate([self.components, -2 * means], axis=1)  # (contexts, 5, width)
        offsets = -(weights * means).sum(axis=2)
        offsets[:, -1] /= 2
        factors = 1 / self.variances
        factors[:, :-1] -= factors[:, -1:]
        return (
            np.ascontiguousarray(weights.T.reshape(weights.shape[2], -1), np.float32),
            np.ascontiguousarray(offsets.T.ravel(), np.float32),
            np.ascontiguousarray(factors.T, np.float32),
        )


@compiled
def _squared_distances(
    vectors: Vectors,
    weights: NDArray[np.float32],
    offsets: NDArray[np.float32],
    factors: NDArray[np.float32],
) -> NDArray[np.float32]:
    """sum(p_v^2 / variance_v) + (|x - mean|^2 - sum(p_v^2)) / residual variance.

    A matrix product would round a row differently by its place in the batch. This loop does not,
    and it skips the zeros that make up most of a vector.
    """
    contexts = factors.shape[1]
    squares = np.empty((len(vectors), contexts), np.float32)
    sums = np.empty_like(offsets)
    # The features that are not zero, taken four at a time; the padding adds nothing.
    used = np.zeros(vectors.shape[1] + 4, np.int64)
    values = np.zeros(vectors.shape[1] + 4, np.float32)
    for record in range(len(vectors)):
        count, norm = 0, np.float32(0)
        for feature in range(vectors.shape[1]):
            used[count], values[count] = feature, vectors[record, feature]
            count += values[count] != 0
        for j in range(4):
            values[count + j] = 0
        for j in range(len(sums)):
            sums[j] = offsets[j]
        for at in range(0, count, 4):
            a, b, c, d = values[at], values[at + 1], values[at + 2], values[at + 3]
            wa, wb = weights[used[at]], weights[used[at + 1]]
            wc, wd = weights[used[at + 2]], weights[used[at + 3]]
            norm += a * a + b * b + c * c + d * d
            for j in range(len(sums)):
                sums[j] += (a * wa[j] + b * wb[j]) + (c * wc[j] + d * wd[j])
        terms, out = sums.reshape(factors.shape), squares[record]
        for j in range(contexts):
            total = (terms[COMPONENTS, j] + norm) * factors[COMPONENTS, j]
            for v in range(COMPONENTS):
                total += terms[v, j] * terms[v, j] * factors[v, j]
            out[j] = max(total, np.float32(0))
    return squares


@compiled
def _locate(
    vectors: Vectors, projection: tuple[NDArray[np.float32], ...], support: NDArray[np.float64]
) -> tuple[NDArray[np.int64], NDArray[np.float64], NDArray[np.float64]]:
    count = len(vectors)
    rows, distances, isolations = np.empty(count, np.int64), np.empty(count), np.empty(count)
    for start in range(0, count, IN_CACHE):
        some = slice(start, start + IN_CACHE)
        squares = _squared_distances(vectors[some], *projection)
        _nearest(squares, support, rows[some], distances[some], isolations[some])
    return rows, distances, isolations


@compiled
def _nearest(
    squares: NDArray[np.float32],
    support: NDArray[np.float64],
    rows: NDArray[np.int64],
    distances: NDArray[np.float64],
    isolations: NDArray[np.float64],
) -> None:
    """Fill the last three arrays in place, since copying into a slice takes seconds to compile.

    Floats that are not negative sort as their bits do. With the row number in place of the last
    bits, one vectorised minimum finds the nearest context, to within that rounding.
    """
    count, contexts = squares.shape
    mask = np.int32(2 ** math.ceil(math.log2(contexts)) - 1)
    bits, ranked = squares.view(np.int32), np.empty(contexts, np.int32)
    for record in range(count):
        for row in range(contexts):
            ranked[row] = (bits[record, row] & ~mask) | row
        taken, total, least = 0.0, 0.0, np.int32(-1)
        for rank in range(contexts):
            least = _least_above(ranked, least)
            row = int(least & mask)
            distance = math.sqrt(squares[record, row])
            if rank == 0:
                rows[record], distances[record] = row, distance
            share = min(support[row], 1 - taken)
            taken, total = taken + share, total + share * distance
            if taken >= 1:
                break
        isolations[record] = total / taken if taken else distances[record]


@compiled_part
def _least_above(values: NDArray[np.int32], floor: np.int32) -> np.int32:
    least = np.int32(MAX_INT32)
    for place in range(len(values)):
        least = min(least, values[place] if values[place] > floor else np.int32(MAX_INT32))
    return least
