import polars as pl
import pytest

from pipeline.errors import RarepathError
from pipeline.study.split import Split


def labelled(labels):
    return pl.DataFrame({"label": labels, "line": range(len(labels))}, {"label": str, "line": int})


def rows(labels):
    return labelled(labels).with_columns(protocol_type=pl.lit("tcp"))


def flows(labels, durations=None):
    durations = pl.Series(durations or [0.0] * len(labels), dtype=pl.Float64)
    return labelled(labels).with_columns(ts=pl.col("line") * 1.0, duration=durations)


def lines(split):
    return split.train["line"].to_list(), split.test["line"].to_list()


def test_kdd_trains_on_the_normal_rows_of_the_first_quarter():
    split = Split.of(rows(["benign", "smurf", "benign"] + ["smurf"] * 9))
    assert lines(split) == ([0, 2], list(range(3, 12)))


def test_a_capture_is_cut_when_a_third_of_its_benign_flows_have_ended():
    labels = ["benign", "scan", None, *["benign"] * 5]
    split = Split.of(flows(labels, durations=[6.5, *[None] * 7]))
    assert lines(split) == ([3, 4], [5, 6, 0, 7])


def test_a_separate_past_leaves_every_record_to_test():
    assert lines(Split.of(rows(["scan"] * 2), rows(["scan", "benign", None]))) == ([1], [0, 1])


def test_an_unlabelled_past_is_a_baseline_less_its_known_attacks():
    assert lines(Split.of(rows(["scan"]), rows([None, "scan", None])))[0] == [0, 2]


@pytest.mark.parametrize(
    ("attacks", "kept"), [(0, []), (3, [0, 1, 2]), (100, [0, 26, 52, 78]), (9, [0, 3, 6])]
)
def test_a_dirty_baseline_keeps_evenly_spaced_attacks_up_to_a_fiftieth(attacks, kept):
    split = Split.of(rows(["scan"]), rows(["scan"] * attacks + ["benign"] * 200), dirty=True)
    assert lines(split)[0] == [*kept, *range(attacks, attacks + 200)]


def test_shuffling_moves_whole_records_and_time_still_runs_forward():
    records = flows(["benign", "scan"] * 50, durations=[n % 7 * 1.0 for n in range(100)])
    split = Split.of(records)
    shuffled = split.shuffled()
    for before, after in ((split.train, shuffled.train), (split.test, shuffled.test)):
        assert after["line"].to_list() != before["line"].to_list()
        assert after.drop("ts").sort("line").equals(before.drop("ts").sort("line"))
        assert (after["ts"] + after["duration"]).equals(before["ts"] + before["duration"])


@pytest.mark.parametrize(
    ("labels", "message"), [([None, None], "no labels"), (["scan", None], "labelled benign")]
)
def test_records_that_cannot_be_split_are_refused(labels, message):
    with pytest.raises(RarepathError, match=message):
        Split.of(flows(labels))
