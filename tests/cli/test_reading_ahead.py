from contextlib import closing

import pytest

from pipeline.cli.reading import READ_AHEAD, _read_ahead
from pipeline.errors import RarepathError


def test_every_batch_before_a_fault_is_given_in_order_and_then_the_fault():
    def batches():
        yield from range(10)
        raise RarepathError("damaged")

    given = []
    with pytest.raises(RarepathError, match="damaged"):
        for batch in _read_ahead(batches()):
            given.append(batch)
    assert given == list(range(10))


def test_a_run_that_ends_early_has_read_only_a_few_batches_more():
    batches = iter(range(1000))
    with closing(_read_ahead(batches)) as ahead:
        assert [next(ahead) for _ in range(3)] == [0, 1, 2]
    assert next(batches) <= 3 + READ_AHEAD
