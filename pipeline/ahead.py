"""Making the next batches on another core, while the last one is used."""

from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

BATCHES_AHEAD = 2

Batch = TypeVar("Batch")


def ahead(batches: Iterator[Batch]) -> Generator[Batch, None, None]:
    """The same batches, and the same errors. Closing it waits for the batch that is being made.

    So it does not suit a pipe, which may block for ever. The first batch may take long too, and
    is therefore made in the caller's thread, where Ctrl-C works.
    """
    batch, maker = next(batches, None), ThreadPoolExecutor(1)
    try:
        coming = deque(maker.submit(next, batches, None) for _ in range(BATCHES_AHEAD - 1))
        while batch is not None:
            coming.append(maker.submit(next, batches, None))
            yield batch
            batch = coming.popleft().result()
    finally:
        maker.shutdown(cancel_futures=True)
