import sys
from dataclasses import replace

import polars as pl
import pytest
from rich.console import Console

from pipeline.detector.settings import DetectorSettings
from pipeline.records.simulator import DAY, HOUR, Attack, Office, simulate
from pipeline.study.evaluation import evaluate
from pipeline.study.split import IS_BENIGN, Split
from pipeline.study.tables import tables
from pipeline.study.terminal import rendered

SETTINGS = DetectorSettings()


@pytest.fixture(scope="module")
def split():
    attacks = [
        Attack("scan", at=2 * DAY + 10 * HOUR, host=1),
        Attack("beacon", at=2 * DAY + 9 * HOUR, host=2),
        Attack("order", at=2 * DAY + 13 * HOUR, host=3),
    ]
    return Split.of(pl.concat(simulate(Office(hosts=6, days=3, seed=5), attacks)))


@pytest.fixture(scope="module")
def found(split):
    return evaluate(split, SETTINGS)


def shown(evaluation):
    console = Console(width=200, color_system=None)
    with console.capture() as capture:
        console.print(*rendered(tables(evaluation)), sep="\n")
    return capture.get()


def beacon_auc(ranking):
    return ranking.families["beacon"].auc


def test_the_ablation_traces_a_beacon_to_its_kind(found):
    without = {name: beacon_auc(each) for name, each in found.comparisons["without"].items()}
    assert {"scan", "novel"} < without.keys()
    assert "dns_tunnel" not in without  # of which these records hold no evidence
    assert min(without, key=without.get) == "beacon"


def test_the_control_loses_what_only_the_order_of_records_shows(found):
    """Not a beacon, whose equal sizes give it away at any times."""
    shuffled = found.comparisons["shuffled"]["default"].families["order"].auc
    assert shuffled < found.detector.default.families["order"].auc - 0.05


def test_both_peers_rank_a_scan_above_ordinary_traffic(found):
    aucs = [peer.families["scan"].auc for peer in found.comparisons["peers"].values()]
    assert len(aucs) == 2
    assert min(aucs) > 0.8


@pytest.mark.parametrize("package", ["sklearn", "river"])
def test_without_the_extra_only_the_peers_are_missing(split, found, monkeypatch, package):
    monkeypatch.setitem(sys.modules, package, None)
    bare = evaluate(split, SETTINGS)
    rest = {name: section for name, section in found.comparisons.items() if name != "peers"}
    assert bare == replace(found, comparisons=rest)
    assert "`study` extra" in shown(bare)


def test_labels_do_not_move_the_verdicts(split, found):
    swapped = pl.when(IS_BENIGN).then(pl.lit("x")).otherwise(pl.lit("benign"))
    other = evaluate(Split(split.train, split.test.with_columns(label=swapped)), SETTINGS).detector
    assert (other.benign, other.attack) == (found.detector.attack, found.detector.benign)
    assert other.default.auc == pytest.approx(1 - found.detector.default.auc)


@pytest.mark.parametrize(("kept", "words"), [(IS_BENIGN, "no attack"), (~IS_BENIGN, "no benign")])
def test_one_side_alone_still_gives_its_flagged_share(split, kept, words):
    one_sided = evaluate(Split(split.train, split.test.filter(kept)), SETTINGS)
    assert one_sided.detector.default is None
    assert words in shown(one_sided)
    assert "%" in shown(one_sided)


def test_labels_are_shown_as_text_however_many_there_are(split):
    hostile = "[/b]\x1b[2J:bell:"
    names = pl.when(pl.col("label") == "scan").then(pl.int_range(pl.len()).cast(str))
    label = names.otherwise(pl.col("label").replace("beacon", hostile))
    text = shown(evaluate(Split(split.train, split.test.with_columns(label=label)), SETTINGS))
    assert text.count(r"[/b]\x1b[2J:bell:") == 2  # a row of one table, and a column of another
    assert "\x1b" not in text
    assert "--json lists all" in text
    assert len(text.splitlines()) < 200
