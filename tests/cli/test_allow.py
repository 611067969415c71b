import json
import os
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest

from pipeline.local.allowing import WatchedAllowList
from pipeline.records.connections import oriented
from pipeline.records.simulator import DAY, Attack, conn_log
from tests.alerts import scenes
from tests.alerts.evidence import evidence
from tests.alerts.scenes import OFFICE, TWO_SCANS, about, parsed
from tests.cli.commands import call, refusal

FIRST, SECOND = (OFFICE.address(scan.host) for scan in TWO_SCANS)


def test_a_rule_is_added_applied_counted_and_removed(tmp_path):
    records = scenes.traffic(TWO_SCANS)
    log, model = scenes.on_disk(tmp_path, records)
    file = ("--allow-list", tmp_path / "allow.json")
    id = call("allow", "add", "--source", FIRST, "--reason", "audit", *file).stdout.strip()
    done = call("detect", log, "--model", model, *file)
    assert [bool(about(parsed(done.stdout), scan)) for scan in TWO_SCANS] == [False, True]
    hits = len(oriented(records).filter(src_ip=FIRST))
    assert f'{hits:,} records by the rule "audit"' in done.stderr
    (rule,) = parsed(call("allow", "list", *file).stdout)
    assert (rule["id"], rule["reason"], rule["hits"]) == (id, "audit", hits)
    call("allow", "remove", id, *file)
    assert call("allow", "list", *file).stdout == ""
    assert "no rule" in refusal("allow", "remove", id, *file)


def test_a_rule_for_a_zones_scans_leaves_its_other_alerts(tmp_path, monkeypatch):
    scan = TWO_SCANS[0]
    flood = Attack("flood", scan.at + DAY, scan.host)
    log, model = scenes.on_disk(tmp_path, scenes.traffic((scan, flood)))
    monkeypatch.chdir(tmp_path)
    zones = f'[[detector.zones]]\nname = "audit"\nnetworks = ["{FIRST}"]\n'
    Path("rarepath.toml").write_text(zones)
    file = ("--allow-list", "allow.json")
    call("allow", "add", "--zone", "audit", "--kind", "scan", "--reason", "ours", *file)
    for verb in (("detect", log, "--model", model), ("hunt", log)):
        alerts = parsed(call(*verb, *file).stdout)
        kinds = {each["rule"]["name"] for each in alerts if FIRST in each["host"]["ip"]}
        assert "burst" in kinds and "scan" not in kinds


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ([], "needs a network"),
        (["--network", "example.org"], "network"),
        (["--port", "70000"], "port"),
        (["--port", "90-80"], "a range such as"),
        (["--port", "22", "--source", ""], "empty"),
        (["--kind", "scans"], "choose from"),
        (["--protocol", "https"], "udp"),
        (["--direction", "up"], "inbound"),
        (["--port", "22", "--expires", "soon"], "30d"),
    ],
)
def test_a_wrong_rule_is_refused(tmp_path, flags, cause):
    file = tmp_path / "allow.json"
    assert cause in refusal("allow", "add", "--reason", "x", "--allow-list", file, *flags)
    assert not file.exists()


def test_a_repeated_condition_keeps_every_value(tmp_path):
    file = ("--allow-list", tmp_path / "allow.json")
    ports = ("--port", 8801, "--port", "8802,9000-9010")
    sources = ("--source", "10.0.0.9", "--source", "10.0.1.0/24")
    call("allow", "add", *ports, *sources, "--reason", "x", "--author", "ana", *file)
    (rule,) = parsed(call("allow", "list", *file).stdout)
    assert rule["allows"] == "source 10.0.0.9/32 or 10.0.1.0/24, port 8801 or 8802 or 9000-9010"
    assert rule["author"] == "ana"


@contextmanager
def following(*arguments, close_after):
    command = [Path(sys.executable).with_name("rarepath"), "detect", "-", *arguments]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    environment = os.environ | {"RAREPATH_CLOSE_AFTER": str(close_after)}
    with subprocess.Popen(command, text=True, env=environment, **pipes) as process:
        deadline = threading.Timer(180, process.kill)
        deadline.start()
        try:
            yield process
        finally:
            deadline.cancel()
            process.kill()


def test_a_quiet_pipe_closes_alerts_and_the_list_changes_without_a_restart(tmp_path):
    scans = scenes.traffic(TWO_SCANS).filter(label="scan")
    _, model = scenes.on_disk(tmp_path, scans)
    file = tmp_path / "allow.json"

    def send(host):
        process.stdin.write("".join(conn_log([scans.filter(src_ip=host)[:100]], json=True)))
        process.stdin.flush()

    with following("--model", model, "--allow-list", file, close_after=2) as process:
        send(FIRST)
        statuses = [json.loads(process.stdout.readline())["rarepath"]["status"] for _ in range(2)]
        assert statuses == ["open", "close"]
        call("allow", "add", "--source", SECOND, "--reason", "x", "--allow-list", file)
        send(SECOND)
        printed, notes = process.communicate()
    assert printed == ""
    assert "allowed: 100 records by the" in notes


def test_ctrl_c_closes_the_alerts_and_writes_the_report(tmp_path):
    scan = scenes.traffic(TWO_SCANS).filter(label="scan")[:100]
    log, model = scenes.on_disk(tmp_path, scan)
    with following(
        "--model", model, "--report", tmp_path / "report.html", close_after=999
    ) as process:
        process.stdin.write(log.read_text())
        process.stdin.flush()
        opened = json.loads(process.stdout.readline())
        process.send_signal(signal.SIGINT)
        assert parsed(process.stdout.read())[-1]["rarepath"]["status"] == "close"
    assert opened["rarepath"]["alert_id"] in (tmp_path / "report.html").read_text()


def test_a_list_that_breaks_stays_as_it_was(tmp_path, capsys):
    file, records = tmp_path / "allow.json", evidence(3, proto=["udp", "tcp", "udp"])
    file.write_text('{"rules": [{"protocol": "udp", "reason": "x"}]}')
    allow = WatchedAllowList(file)
    file.write_text('{"rules": [')
    assert allow(records).tolist() == (records["proto"] == "udp").to_list()
    assert "stays as it was" in capsys.readouterr().err
