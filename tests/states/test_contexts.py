import numpy as np
import pytest
from scipy.spatial.distance import mahalanobis
from sklearn.decomposition import PCA

from pipeline.states.contexts import COMPONENTS, VARIANCE_FLOOR, Contexts, fit_shape


def distances_to_each(contexts, points):
    """(points, contexts), from each context taken alone."""
    arrays = contexts.ids, contexts.means, contexts.components, contexts.variances
    alone = (Contexts(*(each[[row]] for each in arrays)) for row in range(len(contexts)))
    return np.stack([context.nearest(points)[1] for context in alone], axis=1)


def cloud(rng, width=9):
    mixing = rng.normal(size=(width, width)) * rng.uniform(0.5, 3, width)[:, None]
    return (rng.normal(size=(300, width)) @ mixing + rng.normal(0, 5, width)).astype(np.float32)


def contexts_of(clouds, rho=0.98):
    return Contexts.of(range(len(clouds)), [fit_shape(points, rho) for points in clouds])


@pytest.mark.parametrize("seed", range(10))
def test_distance_is_mahalanobis_under_probabilistic_pca(seed):
    rng = np.random.default_rng(seed)
    clouds = [cloud(rng) for _ in range(3)]
    points = rng.normal(0, 6, (20, 9)).astype(np.float32) * (rng.random((20, 9)) < 0.6)
    expected = []
    for observations in clouds:
        pca = PCA(COMPONENTS).fit(observations.astype(float))
        precision = np.linalg.inv(pca.get_covariance() * 299 / 300)
        expected.append([mahalanobis(point, pca.mean_, precision) for point in points])
    distances = distances_to_each(contexts_of(clouds, rho=1), points)
    np.testing.assert_allclose(distances.T, expected, rtol=1e-3)


def test_the_fewest_components_that_hold_rho_are_kept():
    points = np.random.default_rng(0).normal(size=(500, 5)) * [10, 5, 0.5, 0.5, 0.5]
    kept = [
        fit_shape(points.astype(np.float32), rho).components.any(axis=1).sum()
        for rho in (0.7, 0.98, 1)
    ]
    assert kept == [1, 2, COMPONENTS]


def test_identical_records_have_the_floor_for_a_variance():
    contexts = contexts_of([np.ones((10, 3), np.float32)])
    distances = distances_to_each(contexts, np.float32([[1, 1, 1], [1, 1, 3]]))
    np.testing.assert_allclose(distances[:, 0], [0, 2 / VARIANCE_FLOOR**0.5], atol=1e-3)


@pytest.mark.parametrize("count", [1, 2, 7, 40])
def test_isolation_is_the_mean_distance_to_one_unit_of_support(count):
    rng = np.random.default_rng(count)
    contexts = contexts_of([cloud(rng) for _ in range(count)])
    support = rng.uniform(0, 0.4, count)
    points = np.repeat(rng.normal(0, 6, (30, 9)).astype(np.float32), rng.integers(1, 4, 30), 0)
    distances = distances_to_each(contexts, points)
    order = distances.argsort(axis=1)
    weights = np.diff(support[order].cumsum(axis=1).clip(max=1), prepend=0)
    expected = np.average(np.sort(distances), weights=weights, axis=1)

    location = contexts.locate(points, support)
    np.testing.assert_array_equal(location.rows, order[:, 0])
    np.testing.assert_allclose(location.distances, distances.min(axis=1), rtol=1e-6)
    np.testing.assert_allclose(location.isolations, expected, rtol=1e-4)
