import numpy as np
import polars as pl
import pytest

from pipeline.bus.delivery.frames import reordered
from pipeline.bus.delivery.merging import PATIENCE, Holdback, entity_order, log_order
from pipeline.bus.step import MESSAGE_TIME

ROW = pl.col("row")
START_SORTED = {"ts": ROW * 1.0}
END_SORTED = {"ts": ROW - pl.col("duration")}
STRAY = {"ts": pl.when(ROW == 333).then(4e9).otherwise(END_SORTED["ts"])}


def in_order(merged):
    return reordered(merged, log_order(merged))


def received(times, message_time):
    """A log of three lines a message, over three partitions, as `update` gets it: by shard."""
    chance = np.random.default_rng(0)
    log = pl.DataFrame(
        {
            "row": range(900),
            "duration": chance.exponential(30, 900).round(),
            "partition": chance.integers(3, size=300).repeat(3),
            "shard": chance.integers(4, size=900),
        }
    )
    log = log.with_columns(**times, **{MESSAGE_TIME: message_time}, offset=ROW // 3, line=ROW % 3)
    return log.sort("shard", MESSAGE_TIME, "partition", "row")


@pytest.mark.parametrize("times", [START_SORTED, END_SORTED], ids=["by start", "by end"])
@pytest.mark.parametrize(
    "message_time",
    [ROW // 90, ROW * 0, ROW // 90 * 3 + pl.col("partition")],
    ids=["in bursts", "one for all", "stamped batch by batch"],
)
def test_tied_records_return_to_the_order_of_their_log(times, message_time):
    assert in_order(received(times, message_time))["row"].to_list() == list(range(900))


def test_a_time_from_the_future_misplaces_no_other_record():
    merged = in_order(received(STRAY, ROW // 90))
    assert merged.filter(ROW != 333)["row"].is_sorted()


def test_message_times_that_differ_outrank_the_records_own():
    unsorted = {"ts": (ROW * 7919 % 900) * 1.0}
    merged = in_order(received(unsorted, ROW // 3))
    assert merged["row"].to_list() == list(range(900))


def test_rows_are_merged_only_if_some_entity_came_from_several_partitions():
    rows = received(START_SORTED, ROW * 0)
    apart, spread = (rows.with_columns(key=pl.col(name)) for name in ("partition", "shard"))
    assert entity_order(apart).tolist() == list(range(900))
    assert spread[entity_order(spread)]["row"].to_list() == list(range(900))


def test_blocks_with_different_columns_are_released_as_one_frame():
    holdback = Holdback()
    holdback.add(0, pl.DataFrame({MESSAGE_TIME: [3.0, 1.0], "a": [3, 1]}), None, 0)
    holdback.add(1, pl.DataFrame({MESSAGE_TIME: [2.0], "b": [2]}), 2.0, 0)
    assert holdback.release(0, 1000)[0].rows() == [(1.0, 1, None), (2.0, None, 2)]


def test_a_tie_is_held_for_as_long_as_it_grows():
    holdback, tie = Holdback(), pl.DataFrame({MESSAGE_TIME: [7.0]})
    for step in range(4):
        now = 1e9 + step * PATIENCE / 2
        holdback.add(step, tie, 6.9, now)
        assert not holdback.release(now, 1000)
    assert len(holdback.release(now + PATIENCE, 1000)[0]) == 4
