"""`alerts`, `feedback`, `host` and `habits`, on files."""

import gzip
import json
import shutil
from dataclasses import replace
from pathlib import Path

import polars as pl
import pytest

from pipeline.detector.model_file import save_checkpoint
from pipeline.detector.settings import DetectorSettings
from pipeline.detector.training import train
from pipeline.records.simulator import DAY, HOUR, Attack, Office, conn_log, simulate
from tests.alerts.crowds import merged
from tests.alerts.scenes import HOSTILE, VALIDATOR, parsed
from tests.cli.commands import call, refusal
from tests.ranking.scenes import remote_work

OFFICE = Office(5, 4)
TODAY = OFFICE.start + 2 * DAY
SCANNER, UPLOADER, OTHER = (OFFICE.address(host) for host in (1, 2, 3))
ALLOW, ALERTS, MODEL = ("--allow-list", "allow.json"), ("--alerts", "alerts"), ("--model", "model")
ODD_PEERS = [OFFICE.address(0), OFFICE.address(4)]


def detect(records, *options):
    Path("log").write_text("".join(conn_log([records])))
    return parsed(call("detect", "log", *MODEL, *ALLOW, *options).stdout)


def day(number, *attacks):
    timed = [replace(attack, at=attack.at + number * DAY) for attack in attacks]
    records = pl.concat(simulate(OFFICE, timed))
    return records.filter((pl.col("ts") - OFFICE.start) // DAY == number)


def scans(number):
    return day(number, *(Attack("scan", (9 + h) * HOUR, h, duration=60) for h in (1, 3)))


@pytest.fixture(scope="module")
def first_day(tmp_path_factory):
    folder = tmp_path_factory.mktemp("triage")
    baseline = pl.concat(simulate(replace(OFFICE, days=2)))
    save_checkpoint(train(baseline, DetectorSettings(refresh=300)), folder / "model")
    attacks = Attack("scan", 10 * HOUR, 1, duration=60), Attack("exfiltration", 13 * HOUR, 2)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        detect(day(2, *attacks), "--save", "model", *ALERTS)
    return folder


@pytest.fixture(autouse=True)
def folder(first_day, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(first_day, tmp_path / "own"))


def listed(*options, file="alerts"):
    return parsed(call("alerts", file, *options).stdout)


def ids(alerts):
    return [alert["rarepath"]["alert_id"] for alert in alerts]


def alert_of(kind):
    return max(listed("--kind", kind), key=lambda alert: alert["rarepath"]["score"])


def id_of(kind):
    return alert_of(kind)["rarepath"]["alert_id"]


def test_a_file_shows_each_alert_as_it_last_stood_however_it_was_kept():
    lines = Path("alerts").read_text().splitlines()
    last = {json.loads(line)["rarepath"]["alert_id"]: json.loads(line) for line in lines}
    expected = sorted(last.values(), key=lambda alert: alert["event"]["start"])
    assert listed() == expected and len(expected) < len(lines) == len(listed("--revisions"))
    text = "\ufeff" + "\r\n".join([*reversed(lines), "", lines[0][:50], *lines[:1]])
    Path("other.gz").write_bytes(gzip.compress(text.encode()))
    done = call("alerts", "other.gz")
    assert parsed(done.stdout) == expected and "passed over 1 line" in done.stderr


def test_filters_combine():
    scan, upload = id_of("scan"), id_of("upload")
    uploaded = alert_of("upload")

    def found(*options):
        return set(ids(listed(*options))) & {scan, upload}

    assert found("--kind", "scan", "--kind", "upload") == {scan, upload}
    assert found("--host", uploaded["destination"]["ip"]) == {upload}
    assert found("--host", f"{SCANNER}/8") == {scan, upload}
    assert found("--host", SCANNER) == {scan} and not found("--host", "2001:db8::1")
    assert found("--since", "2026-01-07T12:00") == {upload}
    assert found("--until", "2026-01-07T13:00+01:00") == {scan}
    assert not found("--since", "2026-01-07T12:00", "--kind", "scan") | found("--since", "1m")
    levels = [{**uploaded, "rarepath": uploaded["rarepath"] | {"alert_id": each, "severity": each}}
              for each in ("low", "medium", "high")]  # fmt: skip
    Path("levels").write_text("\n".join(map(json.dumps, levels)))
    assert ids(listed("--min-level", "medium", file="levels")) == ["medium", "high"]


def test_an_alert_that_another_absorbed_is_shown_only_for_its_host():
    scan = alert_of("scan")
    scan["rarepath"]["merged_into"] = "0" * 16
    Path("merged").write_text(json.dumps(scan))
    assert listed(file="merged") == [] and listed("--host", SCANNER, file="merged") == [scan]


def test_a_verdict_is_remembered_replaced_and_undone():
    scan, every = id_of("scan"), ids(listed())
    flags = {"--acknowledge": "acknowledged", "--benign": "benign", "--malicious": "malicious"}
    for flag, verdict in flags.items():
        call("feedback", scan, flag, "--reason", "ticket 7", *ALERTS, *ALLOW)
        (alert,) = listed("--verdict", verdict, *ALLOW)
        VALIDATOR.validate(alert)
        assert (alert["rarepath"]["alert_id"], alert["rarepath"]["verdict"]) == (scan, verdict)
        assert ids(listed("--verdict", "none", *ALLOW)) == [id for id in every if id != scan]
        (given,) = parsed(call("feedback", "--list", *ALLOW).stdout)
        assert (given["id"], given["verdict"], given["reason"]) == (scan, verdict, "ticket 7")
    call("feedback", scan, "--undo", *ALLOW)
    assert ids(listed("--verdict", "none", *ALLOW)) == every


def scanners(records):
    """The hosts with many flagged records. An alert may also name a host for an earlier scan."""
    detect(records, "--scores", "scores", "--score-details")
    flagged = pl.read_csv("scores", infer_schema_length=None).filter(flagged=1)
    return {host for host, count in flagged["src_ip"].value_counts().rows() if count > 20}


def test_only_benign_quiets_a_scanner_and_malicious_overrules_a_rule():
    scan, records = id_of("scan"), scans(3)
    call("feedback", scan, "--acknowledge", *ALERTS, *ALLOW)
    assert scanners(records) == {SCANNER, OTHER}
    narrow = call("feedback", scan, "--benign", *ALERTS, *ALLOW)
    assert "any peer" not in narrow.stdout and "--wide would excuse" in narrow.stderr
    excused = call("feedback", scan, "--benign", "--wide", *ALERTS, *ALLOW).stdout
    assert "scan with any peer" in excused and scanners(records) == {OTHER}
    assert parsed(call("feedback", "--list", *ALLOW).stdout)[0]["hits"] > 100
    call("feedback", scan, "--malicious", *ALERTS, *ALLOW)
    call("allow", "add", "--network", "10.0.0.0/8", "--reason", "too wide", *ALLOW)
    assert scanners(records) == {SCANNER}


def test_a_colleagues_stronger_verdict_stays_and_the_history_shows_both():
    scan, files = id_of("scan"), (*ALERTS, *ALLOW)
    call("feedback", scan, "--malicious", "--author", "ana", "--reason", "ticket 7", *files)
    assert "ana marked" in call("feedback", scan, "--acknowledge", "--author", "bo", *files).stdout
    assert "nothing was excused" in refusal("feedback", scan, "--benign", "--author", "cy", *files)
    (given,) = parsed(call("feedback", "--list", *ALLOW).stdout)
    assert (given["verdict"], given["author"], given["reason"]) == ("malicious", "ana", "ticket 7")
    history = parsed(call("feedback", scan, "--history", *ALLOW).stdout)
    assert [each["author"] for each in history] == ["ana", "bo", "cy"]


def test_an_alert_that_a_new_rule_covers_leaves_the_queue():
    scan, every = id_of("scan"), ids(listed())
    call("allow", "add", "--source", SCANNER, "--reason", "ours", *ALLOW)
    assert ids(listed("--verdict", "none", *ALLOW)) == [id for id in every if id != scan]
    (allowed,) = listed("--verdict", "allowed", *ALLOW)
    VALIDATOR.validate(allowed)
    assert ids([allowed]) == [scan]


def test_alerts_are_chosen_by_the_zone_of_either_end():
    scan = alert_of("scan")
    scan["rarepath"]["zones"] = {"source": "guests", "destination": "servers"}
    Path("zoned").write_text("\n".join(map(json.dumps, [scan, alert_of("upload")])))
    for zone, expected in {"guests": [scan], "servers": [scan], "office": []}.items():
        assert listed("--zone", zone, file="zoned") == expected


@pytest.fixture
def oddities_flagged():
    """Runs days on which one host opens RDP on two others. Returns whom it alerts on."""
    odd = remote_work(OTHER, ODD_PEERS, TODAY + DAY + 9 * HOUR, days=8)
    usual = pl.concat(simulate(replace(OFFICE, days=2)))
    usual = usual.filter(pl.col("ts") < OFFICE.start + DAY)

    def run(days):
        parts = [usual.with_columns(pl.col("ts") + (2 + day) * DAY) for day in days]
        records = merged(odd.filter(((pl.col("ts") - TODAY) // DAY).cast(int).is_in(days)), *parts)
        detect(records, "--save", "model", "--scores", "scores", "--score-details", *ALERTS)
        scores = pl.read_csv("scores", infer_schema_length=None)
        return sorted(set(scores.filter(flagged=1, dst_port=3389)["dst_ip"]))

    return run


def habits(*options):
    rows = parsed(call("habits", *options, *MODEL).stdout)
    return [row["peer"] for row in rows if row["port"] == "tcp/3389"]


def test_a_habit_is_listed_and_alerts_again_once_undone(oddities_flagged):
    assert oddities_flagged([1]) == ODD_PEERS
    assert habits() == []
    oddities_flagged([2, 3, 4, 5])
    assert oddities_flagged([6, 7]) == []
    assert habits() == habits(OTHER) == ODD_PEERS and not habits(SCANNER)
    assert "last flagged at" in call("host", OTHER, *MODEL).stdout
    call("habits", OTHER, "--peer", ODD_PEERS[0], "--undo", *MODEL)
    assert habits() == ODD_PEERS[1:]
    assert oddities_flagged([8]) == ODD_PEERS[:1]


@pytest.mark.parametrize("days_before", [[1], [1, 2, 3, 4, 5, 6, 7]])
def test_what_is_malicious_is_flagged_for_good_and_is_no_habit(oddities_flagged, days_before):
    oddities_flagged(days_before)
    call("feedback", id_of("lateral"), "--malicious", *ALERTS, *ALLOW)
    assert oddities_flagged([8]) == ODD_PEERS
    assert habits() == []


def test_a_host_shows_its_role_peers_and_alerts():
    upload = alert_of("upload")
    call("feedback", *ids([upload]), "--malicious", *ALERTS, *ALLOW)
    shown = json.loads(call("host", UPLOADER, *MODEL, *ALLOW, "--json").stdout)
    baseline = pl.concat(simulate(replace(OFFICE, days=2)))
    answered = baseline.filter(src_ip=UPLOADER, conn_state="SF")
    assert {row["peer"] for row in shown["usual_peers"]} >= set(answered["dst_ip"])
    new = {row["peer"]: row for row in shown["new_peers"]}
    assert new[upload["destination"]["ip"]]["other_clients"] == 0
    assert ids(shown["alerts"]) == ids(listed("--host", UPLOADER))
    text = call("host", UPLOADER, *MODEL, *ALLOW).stdout
    assert f"{UPLOADER}: client of" in text and "malicious]" in text

    lookups = baseline.filter(dst_port=53)
    resolver = lookups["dst_ip"].mode()[0]
    serves = json.loads(call("host", resolver, *MODEL, "--json").stdout)["serves"]
    clients = lookups.filter(dst_ip=resolver, proto="udp")["src_ip"].n_unique()
    assert {"port": "udp/53", "clients": clients, "from_outside": 0} in serves


def test_text_from_records_does_not_drive_the_terminal():
    alert = alert_of("upload")
    Path("hostile").write_text(json.dumps(alert | {"message": HOSTILE}))
    shown = call("host", UPLOADER, *MODEL, "--alerts", "hostile").stdout
    assert "[red]" in shown and "\x1b" not in shown


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["feedback", "ab"], "--benign"),
        (["feedback", "ab", "--benign", "--malicious"], "one of"),
        (["feedback", "ab", "--benign", *ALERTS, *ALLOW], "found no alert"),
        (["feedback", "ab", "--benign", *ALLOW], "--alerts FILE"),
        (["feedback", "ab", "--undo", *ALLOW], "no feedback"),
        (["alerts", "log"], "holds no alerts"),
        (["alerts", "absent"], "cannot read absent"),
        (["alerts", "alerts", "--kind", "beacons"], "choose from"),
        (["alerts", "alerts", "--host", "printer"], "no IP address"),
        (["alerts", "alerts", "--since", "01/02/2026"], "2031-06-01"),
        (["alerts", "alerts", "--verdict", "none"], "--allow-list"),
        (["alerts", "alerts", "--new"], "follows the topic"),
        (["host", "printer", *MODEL], "no IP address"),
        (["host", "203.0.113.200", *MODEL], "knows nothing"),
        (["habits", "--undo", *MODEL], "name the host"),
        (["habits", "203.0.113.200", "--undo", *MODEL], "has no habit"),
    ],
)
def test_mistakes_are_named(arguments, cause):
    assert cause in refusal(*arguments)
