"""Order: how improbable a trajectory is, apart from how rare its states are."""

import numpy as np
from numpy.typing import NDArray

from pipeline.arrays import Floats
from pipeline.compiled import compiled

Windows = NDArray[np.int32]  # (records, hops + 1) states, newest last, padded on the left


@compiled
def order_surprise(rows: Windows, hop_surprises: NDArray[np.float32]) -> Floats:
    """The trajectory probability (equation 6) against that of the same states in any order.

    In nats, for the most surprising stretch that ends with the last hop, and 0 if that hop is
    ordinary, so that a host is not blamed for k records after one odd step. Staying in a state is
    left to dwell, and a hop that is repeated counts once.
    """
    last = rows.shape[1] - 1
    surprises = np.zeros(len(rows))
    for record in range(len(rows)):
        window, total = rows[record], 0.0
        for place in range(last, 0, -1):
            source, target = window[place - 1], window[place]
            if source < 0:
                break
            counted = source == target
            for later in range(place, last):
                counted |= window[later] == source and window[later + 1] == target
            if not counted:
                total += hop_surprises[source, target]
            if place == last and total <= 0:
                break
            surprises[record] = max(surprises[record], total)
    return surprises
