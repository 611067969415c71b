"""Average information entropy: the mean surprise of a sequence's symbols, in nats."""

import numpy as np

from pipeline.arrays import Floats


def running_entropy(surprise: Floats, entropy: float = 0.0, seen: int = 0) -> Floats:
    """E(N) after each symbol (equation 1). It averages all history, so it goes numb in time.

    To continue a stream (equation 2), pass the last `entropy` and the number of symbols `seen`.
    """
    return (entropy * seen + np.cumsum(surprise)) / (seen + np.arange(1, len(surprise) + 1))


def window_entropy(surprise: Floats, window: int) -> Floats:
    """The mean surprise of the last `window` symbols, or of all while there are fewer."""
    if window < 1:
        raise ValueError(f"a window holds at least one symbol, not {window}")
    totals = np.cumsum(surprise, dtype=np.float64)
    totals[window:] -= totals[:-window]
    return totals / np.minimum(np.arange(1, len(surprise) + 1), window)
