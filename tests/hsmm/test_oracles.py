"""The kernels against a hand calculation, brute-force enumeration and hmmlearn."""

import itertools
import math
from collections import Counter

import numpy as np
import pytest
from hmmlearn.hmm import CategoricalHMM

from pipeline.hsmm import Hsmm, log_likelihood, sample, segment, surprises


def joint_probability(model, path, sequence):
    """Multiply out one path, stay by stay."""
    stays = [(state, len(list(run))) for state, run in itertools.groupby(path)]
    exactly = model.durations(len(path))
    last, so_far = stays[-1]
    return (
        model.initial[path[0]]
        * math.prod(model.transition[a, b] for (a, _), (b, _) in itertools.pairwise(stays))
        * math.prod(exactly[state, length - 1] for state, length in stays[:-1])
        * (1 - exactly[last, : so_far - 1].sum())
        * math.prod(model.emission[pair] for pair in zip(path, sequence, strict=True))
    )


def all_paths(model, sequence):
    paths = itertools.product(range(model.states), repeat=len(sequence))
    return {path: joint_probability(model, path, sequence) for path in paths}


def probability(model, sequence):
    return sum(all_paths(model, sequence).values())


def test_a_case_small_enough_to_do_by_hand():
    model = Hsmm(
        initial=np.array([1.0, 0.0]),
        transition=np.array([[0.0, 1.0], [1.0, 0.0]]),
        hazard=np.array([[0.2, 0.5], [1.0, 1.0]]),
        emission=np.array([[1.0, 0.0, 0.0], [0.0, 1.0, 0.0]]),
    )
    assert model.durations(4) == pytest.approx(np.array([[0.2, 0.4, 0.2, 0.1], [1, 0, 0, 0]]))
    surprise, duration_surprise = surprises(model, [0, 0, 0, 1, 0])
    assert np.exp(-surprise) == pytest.approx([1, 0.8, 0.5, 0.5, 1])
    assert np.exp(-duration_surprise) == pytest.approx([1, 0.8, 0.4, 1, 1])
    assert log_likelihood(model, [0, 1, 1]) == -math.inf
    assert segment(model, [0, 1, 1]).log_probability == -math.inf


@pytest.mark.parametrize("seed", range(40))
def test_likelihood_and_segmentation_equal_enumeration(random_model, seed):
    rng = np.random.default_rng(seed)
    model = random_model(rng, states=2 + seed % 2, symbols=3, max_duration=rng.integers(1, 5))
    sequence = rng.integers(0, 4, rng.integers(1, 11 if model.states == 2 else 7))
    paths = all_paths(model, sequence)
    assert log_likelihood(model, sequence) == pytest.approx(math.log(sum(paths.values())), rel=1e-9)

    best, top = segment(model, sequence), max(paths.values())
    assert best.log_probability == pytest.approx(math.log(top), rel=1e-9)
    assert paths[tuple(best.states)] == pytest.approx(top, rel=1e-9, abs=0)
    runs = itertools.groupby(best.states)
    assert best.ages.tolist() == [age for _, run in runs for age, _ in enumerate(run, 1)]


@pytest.mark.parametrize("seed", range(10))
def test_duration_surprise_equals_enumeration(random_model, seed):
    rng = np.random.default_rng(seed)
    model = random_model(rng, states=2, symbols=4, max_duration=3)
    sequence = rng.integers(0, 5, 7).tolist()
    homes = [*model.emission[:, :-1].argmax(axis=0), "unseen"]
    expected = [0.0]
    for t in range(1, len(sequence)):
        past, home = sequence[:t], homes[sequence[t - 1]]
        going_on = sum(probability(model, [*past, k]) for k in range(5) if homes[k] == home)
        cost = -math.log(going_on / probability(model, past))
        expected.append(expected[-1] + cost if homes[sequence[t]] == home else 0.0)
    assert surprises(model, sequence)[1] == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("max_duration", [1, 2, 8])
@pytest.mark.parametrize("seed", range(5))
def test_geometric_durations_equal_hmmlearn(random_model, seed, max_duration):
    rng = np.random.default_rng(seed)
    model = random_model(rng, states=4, symbols=6, max_duration=max_duration)
    leaving = model.hazard[:, :1] / 3
    model.hazard[:] = leaving
    hmm = CategoricalHMM(n_components=4)
    hmm.startprob_, hmm.emissionprob_ = model.initial, model.emission
    hmm.transmat_ = leaving * model.transition + (1 - leaving) * np.eye(4)
    sequence, _ = sample(model, 2000, rng)

    assert log_likelihood(model, sequence) == pytest.approx(hmm.score(sequence[:, None]), rel=1e-9)
    log_probability, states = hmm.decode(sequence[:, None])
    best = segment(model, sequence)
    assert best.log_probability == pytest.approx(log_probability, rel=1e-9)
    assert best.states.tolist() == states.tolist()


def test_samples_have_the_enumerated_frequencies(random_model):
    rng = np.random.default_rng(0)
    model = random_model(rng, states=3, symbols=1, max_duration=2)
    draws = 20_000
    seen = Counter(tuple(sample(model, 4, rng)[0]) for _ in range(draws))
    for sequence in itertools.product(range(2), repeat=4):
        expected = draws * probability(model, sequence)
        assert seen[sequence] == pytest.approx(expected, abs=4 * math.sqrt(expected))


def test_sampled_stays_have_the_models_durations(random_model):
    rng = np.random.default_rng(0)
    model = random_model(rng, states=2, symbols=2, max_duration=3)
    _, states = sample(model, 200_000, rng)
    stays = np.array([(state, len(list(run))) for state, run in itertools.groupby(states)])
    for state, expected in enumerate(model.durations(6)):
        lengths = stays[stays[:, 0] == state, 1]
        assert np.bincount(lengths, minlength=7)[1:7] / len(lengths) == pytest.approx(
            expected, abs=0.01
        )
