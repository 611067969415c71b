from dataclasses import astuple

import numpy as np
import pytest

from pipeline.hsmm import Hsmm, log_likelihood, sample, surprises, train

KNOWN = Hsmm(
    initial=np.array([0.6, 0.3, 0.1]),
    transition=np.array([[0, 0.8, 0.2], [0.3, 0, 0.7], [0.6, 0.4, 0]]),
    hazard=np.array(
        [
            [0.0, 0.1, 0.6, 0.8, 0.8, 0.8],
            [0.0, 0.0, 0.1, 0.1, 0.7, 0.5],
            [0.0, 0.4, 0.1, 0.0, 0.0, 0.2],
        ]
    ),
    emission=np.array(
        [
            [0.60, 0.36, 0.01, 0.01, 0.01, 0.01, 0],
            [0.01, 0.01, 0.48, 0.48, 0.01, 0.01, 0],
            [0.01, 0.01, 0.01, 0.01, 0.20, 0.76, 0],
        ]
    ),
)


@pytest.mark.parametrize("seed", range(5))
def test_a_known_model_is_recovered_from_its_samples(seed):
    rng = np.random.default_rng(seed)
    sequences = [sample(KNOWN, 100, rng)[0] for _ in range(1000)]
    training = train(sequences, 6, states=3, max_duration=6, seed=seed)
    found = training.model
    order = found.emission[:, [0, 2, 5]].argmax(axis=0)

    assert training.converged
    assert found.initial[order] == pytest.approx(KNOWN.initial, abs=0.05)
    assert found.transition[np.ix_(order, order)] == pytest.approx(KNOWN.transition, abs=0.05)
    assert found.durations(20)[order] == pytest.approx(KNOWN.durations(20), abs=0.05)
    assert found.emission[order] == pytest.approx(KNOWN.emission, abs=0.02)
    held_out, _ = sample(KNOWN, 20_000, rng)
    assert log_likelihood(found, held_out) == pytest.approx(
        log_likelihood(KNOWN, held_out), rel=0.02
    )


@pytest.mark.parametrize("seed", range(40))
def test_the_objective_never_gets_worse(random_model, seed):
    rng = np.random.default_rng(seed)
    source = random_model(rng, states=4, symbols=12, max_duration=4)
    sequences = [sample(source, length, rng)[0] for length in rng.integers(1, 300, 1 + seed)]
    objective = train(sequences, 12, states=2 + seed % 5, max_duration=1 + seed % 7).objective
    assert len(objective) > 1
    assert np.diff(objective).min() >= -1e-8


def test_running_out_of_iterations_is_not_convergence():
    symbols, _ = sample(KNOWN, 5000, np.random.default_rng(0))
    training = train([symbols], 6, states=3, iterations=2)
    assert len(training.objective) == 2
    assert not training.converged


def test_the_seed_fixes_the_model():
    symbols = np.random.default_rng(0).integers(0, 100, 3000)
    np.testing.assert_equal(*(astuple(train([symbols], 100, seed=3).model) for _ in range(2)))


def test_a_quick_alternation_is_learned():
    model = train([[0, 1, 2] * 300], 3).model
    # One sequence says little about how sequences begin, so the first round is left out.
    assert surprises(model, [0, 1, 2] * 10)[0][3:].max() < 0.1
    assert surprises(model, [0, 1, 2, 0, 2])[0][-1] > 4


def test_the_end_of_a_sequence_does_not_end_a_stay():
    model = train([[0, 0, 0]] * 500, 2).model
    assert surprises(model, [0] * 4)[0][-1] < 1


@pytest.mark.parametrize(
    ("sequences", "symbols"),
    [
        pytest.param([[0]], 1, id="one record"),
        pytest.param([[0] * 5000], 1, id="one symbol"),
        pytest.param([[], [1], [], [2, 3], []], 200, id="empty sequences"),
        pytest.param([[k] for k in range(300)], 300, id="no neighbours"),
        pytest.param([[k % 90, k % 7] for k in range(5000)], 90, id="thousands of pairs"),
        pytest.param([[-1, 7, 9]], 3, id="all unseen"),
    ],
)
def test_degenerate_input_gives_a_model_that_finds_nothing_impossible(sequences, symbols):
    model = train(sequences, symbols).model
    for table in (model.initial, model.transition, model.emission):
        assert table.sum(axis=-1) == pytest.approx(1)
    assert np.isfinite(surprises(model, [*range(-1, symbols + 1), *[0] * 100])).all()


@pytest.mark.parametrize("sequences", [[], [[], []]])
def test_there_must_be_symbols(sequences):
    with pytest.raises(ValueError, match="no symbols"):
        train(sequences, 5)
