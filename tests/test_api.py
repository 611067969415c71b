"""`from pipeline import train, detect` gives what the commands give."""

import json

import polars as pl
import pytest

from pipeline import detect, train
from pipeline.errors import RarepathError
from pipeline.records.simulator import DAY, Attack, Office, simulate
from tests.cli.commands import call

TODAY = Office(hosts=5, days=1, seed=1)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("api")
    call("simulate", "--hosts", 5, "--days", 2, "--attacks", "none", "-o", folder / "past.log")
    attacks = ("--attacks", "scan,guessing", "--seed", 1)
    call("simulate", "--hosts", 5, "--days", 2, *attacks, "-o", folder / "today.log")
    train(folder / "past.log", save=folder / "model", budget=5)
    return folder


def gist(alerts):
    return {each["rarepath"]["alert_id"]: each["message"] for each in alerts}


def test_it_gives_the_last_revisions_that_the_commands_give(folder):
    call("train", folder / "past.log", "--model", folder / "other", "--budget", 5)
    printed = call("detect", folder / "today.log", "--model", folder / "other").stdout
    alerts = detect(str(folder / "today.log"), folder / "model")
    assert gist(alerts) == gist(map(json.loads, printed.splitlines()))
    assert {"scan", "burst"} <= {alert["rule"]["name"] for alert in alerts}
    scores = [alert["rarepath"]["score"] for alert in alerts]
    assert scores == sorted(scores, reverse=True)


def test_frames_will_do_and_the_model_can_be_used_again():
    model = train(pl.concat(simulate(Office(hosts=5, days=2))).to_pandas())
    today = pl.concat(simulate(TODAY, [Attack("scan", at=DAY / 2)]))
    alerts = detect(today, model)
    assert alerts[0]["rule"]["name"] == "scan"
    assert gist(detect(today.to_pandas(), model)) == gist(alerts)


def test_a_rule_silences_its_kind(folder):
    rules = folder / "allow.json"
    scanners = ("--source", "10.0.0.0/8", "--kind", "scan", "--reason", "Audit")
    call("allow", "add", *scanners, "--allow-list", rules)
    alerts = detect(folder / "today.log", folder / "model", allow_list=rules)
    kinds = {alert["rule"]["name"] for alert in alerts}
    assert "burst" in kinds and "scan" not in kinds


def test_the_indicators_beside_the_allow_list_apply(folder, tmp_path):
    rules, listed = tmp_path / "allow.json", tmp_path / "cert.txt"
    listed.write_text("198.18.129.24\n")
    call("allow", "add", "--source", "10.9.9.9", "--reason", "Audit", "--allow-list", rules)
    call("indicators", "add", listed, "--allow-list", rules)
    alerts = detect(folder / "today.log", folder / "model", allow_list=rules)
    assert "indicator" in {alert["rule"]["name"] for alert in alerts}


def test_mistakes_are_named(folder):
    log, model = folder / "today.log", folder / "model"
    with pytest.raises(RarepathError, match="wrong setting, budjet"):
        train(log, budjet=5)
    with pytest.raises(RarepathError, match="trained with hops"):
        detect(log, model, hops=3)
    with pytest.raises(RarepathError, match="no allow-list"):
        detect(log, model, allow_list=folder / "missing.json")
    with pytest.raises(RarepathError, match=r"today\.log"):
        train(log, save=log)
