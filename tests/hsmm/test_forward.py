from dataclasses import replace

import numpy as np
import pytest

from pipeline.hsmm import advance, log_likelihood, sample, segment, surprises, train


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def model(random_model, rng):
    return random_model(rng, states=4, symbols=10, max_duration=5)


def rows(model, count):
    return np.zeros((count, model.filter_size), np.float32)


def test_interleaved_entities_score_as_they_would_alone(model, rng):
    slots, symbols = rng.integers(0, 5, 3000), rng.integers(-1, 12, 3000)
    together = np.array(advance(model, rows(model, 5), slots, symbols, np.zeros(3000, bool)))
    for slot in range(5):
        alone = np.array(surprises(model, symbols[slots == slot]))
        assert together[:, slots == slot] == pytest.approx(alone, rel=1e-5)


def test_results_are_identical_wherever_the_stream_is_cut(model, rng):
    stream = rng.integers(0, 5, 3000), rng.integers(0, 10, 3000), rng.random(3000) < 0.01
    filters = rows(model, 5)
    whole = np.array(advance(model, filters, *stream))

    wider = np.full((5, model.filter_size + 7), 9, np.float32)
    view = wider[:, 3:-4]
    view[:] = 0
    cuts = np.sort(rng.integers(0, 3000, 400))
    pieces = zip(*(np.split(column, cuts) for column in stream), strict=True)
    assert np.array_equal(np.hstack([advance(model, view, *piece) for piece in pieces]), whole)
    assert np.array_equal(view, filters)
    assert (wider[:, :3] == 9).all() and (wider[:, -4:] == 9).all()


def test_a_fresh_record_forgets_whatever_the_row_held(model):
    filters = rows(model, 1) + np.nan
    fresh = [True, False, False] * 2
    results = np.array(advance(model, filters, [0] * 6, [1] * 6, fresh))
    assert np.array_equal(results[:, :3], results[:, 3:])
    assert results[:, :3] == pytest.approx(np.array(surprises(model, [1] * 3)), rel=1e-5)


def test_a_million_symbols_do_not_underflow(model, rng):
    symbols, _ = sample(model, 1_000_000, rng)
    zeros = np.zeros_like(symbols)
    surprise, _ = advance(model, rows(model, 1), zeros, symbols, zeros)
    likelihood = log_likelihood(model, symbols)
    assert -surprise.sum() == pytest.approx(likelihood, rel=1e-7)
    assert -np.inf < segment(model, symbols).log_probability < likelihood


def test_every_unseen_symbol_has_the_same_finite_cost():
    model = train([[0, 0, 1, 1] * 100], symbols=2).model
    (cost,) = {log_likelihood(model, [0, unseen, 1]) for unseen in (-1, 2, 2**40)}
    assert -30 < cost < log_likelihood(model, [0, 0, 1]) - 3


@pytest.mark.parametrize(
    "flood", [[0], [0, 1], [4], [99]], ids=["one", "mixed", "absent", "unseen"]
)
def test_duration_surprise_keeps_growing_through_a_flood(flood, rng):
    normal = np.tile([0, 0, 0, 0, 0, 0, 2, 2, 2], 500) + rng.integers(0, 2, 4500)
    emission = np.array(
        [[0.47, 0.47, 0.02, 0.02, 0.01, 0.01], [0.02, 0.02, 0.47, 0.47, 0.01, 0.01]]
    )
    model = replace(train([normal], symbols=5, states=2).model, emission=emission)
    assert surprises(model, normal)[1].max() < 3

    symbols = np.resize(flood, 200_000)
    zeros = np.zeros_like(symbols)
    surprise, duration_surprise = advance(model, rows(model, 1), zeros, symbols, zeros)
    assert surprise.max() < 20
    assert (np.diff(duration_surprise[::100]) > 1).all()
    assert duration_surprise[-1] == pytest.approx(2 * duration_surprise[100_000], rel=0.01)


def test_an_empty_sequence_is_certain(model):
    assert log_likelihood(model, []) == segment(model, []).log_probability == 0


@pytest.mark.parametrize(
    ("width", "slots", "message"),
    [(5, [0], "22 columns"), (22, [2], "2 rows"), (22, [-1], "2 rows"), (22, [0, 1], "length")],
)
def test_arguments_that_would_leave_the_arrays_are_refused(model, width, slots, message):
    with pytest.raises(ValueError, match=message):
        advance(model, np.zeros((2, width), np.float32), slots, [0], [False])


@pytest.mark.parametrize("table", ["initial", "transition", "hazard", "emission"])
def test_tables_that_disagree_are_refused(model, table):
    with pytest.raises(ValueError, match="states"):
        replace(model, **{table: getattr(model, table)[:-1]})
