"""Runs of equal rows. A flood is when speed matters most, and its records repeat."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.compiled import compiled


@compiled
def runs(rows: NDArray[Any]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return where each run of equal rows starts, and the number of each row's run."""
    firsts, run = np.empty(len(rows), np.int64), np.empty(len(rows), np.int64)
    count = 0
    for row in range(len(rows)):
        differs = row == 0
        for column in range(rows.shape[1]):
            differs |= rows[row, column] != rows[row - 1, column]
        firsts[count] = row
        count += differs
        run[row] = count - 1
    return firsts[:count], run
