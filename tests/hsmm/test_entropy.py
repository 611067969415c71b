import numpy as np
import pytest

from pipeline.hsmm import running_entropy, window_entropy

SURPRISE = np.random.default_rng(0).exponential(size=50)


def test_running_entropy_follows_equation_2():
    expected = [SURPRISE[0]]
    for n in range(2, 51):
        expected.append((n - 1) / n * expected[-1] + SURPRISE[n - 1] / n)
    assert running_entropy(SURPRISE) == pytest.approx(expected)
    assert running_entropy(SURPRISE[20:], expected[19], seen=20) == pytest.approx(expected[20:])


@pytest.mark.parametrize("window", [1, 7, 50, 80])
def test_window_entropy_is_the_mean_of_the_last_symbols(window):
    expected = [SURPRISE[:end][-window:].mean() for end in range(1, 51)]
    assert window_entropy(SURPRISE, window) == pytest.approx(expected)


def test_an_empty_window_is_refused():
    with pytest.raises(ValueError, match="at least one"):
        window_entropy(SURPRISE, 0)
