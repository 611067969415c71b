"""`detect --to`, with a webhook on loopback."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from pipeline.cli.main import app
from pipeline.destinations import background
from pipeline.detector.model_file import save_checkpoint
from pipeline.records.simulator import HOUR, Attack, conn_log
from tests.alerts.scenes import MONDAY, OFFICE, checkpoint, on_disk, parsed, traffic
from tests.bus.rig import eventually
from tests.cli.commands import attempt, call
from tests.destinations.listeners import guide_commands, posted, syslog_server, web_server

ATTACKS = Attack("scan", MONDAY + 10 * HOUR, host=1), Attack("flood", MONDAY + 14 * HOUR, host=2)


@pytest.fixture(scope="module")
def detect(tmp_path_factory):
    folder = tmp_path_factory.mktemp("office")
    save_checkpoint(checkpoint(), folder / "model")
    (folder / "conn.log").write_text("".join(conn_log([traffic(ATTACKS)])))
    given = ["detect", folder / "conn.log", "--model", folder / "model"]
    return lambda *more: CliRunner().invoke(app, [str(each) for each in (*given, *more)])


def test_each_alert_of_the_level_is_delivered_and_all_are_printed(detect):
    with web_server() as server:
        done = detect("--to", f"json://{server.address}", "--min-level", "high")
    assert done.exit_code == 0, done.output
    printed = [json.loads(line)["rarepath"] for line in done.stdout.splitlines()]
    high = {alert["alert_id"] for alert in printed if alert["severity"] == "high"}
    assert 0 < len(high) < len({alert["alert_id"] for alert in printed})
    assert sorted(id for id, _ in posted(server)) == sorted(high)
    assert f"(JSON): {len(high)}\n" in done.stderr


def test_the_model_is_saved_before_a_failed_delivery_ends_the_run(detect, tmp_path, monkeypatch):
    monkeypatch.setattr(background, "PATIENCE", 0.01)
    with web_server() as server:
        server.answer = lambda request: (400, {})
        done = detect("--to", f"json://{server.address}", "--save", tmp_path / "saved")
    assert "were not delivered" in str(done.exception)
    assert (tmp_path / "saved").exists()


def test_the_guide_s_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "logs").mkdir()
    on_disk(tmp_path, traffic(ATTACKS))[0].rename("logs/conn.log")
    with syslog_server() as syslog:
        done = CliRunner().invoke(app, guide_commands(syslog=syslog)[1].split()[1:])
        assert done.exit_code == 0, done.output
        eventually(lambda: any("like a scan" in line for line in syslog.got))


def test_hunt_delivers_each_lead(tmp_path):
    (tmp_path / "conn.log").write_text("".join(conn_log([traffic(ATTACKS)])))
    with web_server() as server:
        done = CliRunner().invoke(app, ["hunt", str(tmp_path), "--to", f"json://{server.address}"])
    leads = [json.loads(line)["rarepath"]["alert_id"] for line in done.stdout.splitlines()]
    assert [id for id, _ in posted(server)] == leads != []


@pytest.mark.parametrize("name", ["", "soc="])
def test_a_url_without_its_own_flag_is_not_quoted(detect, name):
    with web_server() as server:
        url = f"json://{server.address}"
        done = detect("--to", url, f"{name}{url}/s3cret")
    assert "input number 2 is a URL" in str(done.exception)
    assert "s3cret" not in done.output + str(done.exception)


def test_rolling_runs_tell_people_once_of_an_alert_that_goes_on(tmp_path):
    beacon = Attack("beacon", MONDAY + 8 * HOUR, host=1, duration=12 * HOUR)
    records, model, runs = traffic((beacon,)), tmp_path / "model", []
    save_checkpoint(checkpoint(), model)
    with web_server() as server:
        for hours in (16, 18, 20):
            so_far = records.filter(records["ts"] < OFFICE.start + MONDAY + hours * HOUR)
            (tmp_path / "conn.log").write_text("".join(conn_log([so_far])))
            given = ["detect", tmp_path / "conn.log", "--model", model, "--save", model]
            done = CliRunner().invoke(app, [*map(str, given), "--to", f"json://{server.address}"])
            runs.append([a for a in parsed(done.stdout) if a["rule"]["name"] == "beacon"])
    assert all(runs)
    (id,) = {alert["rarepath"]["alert_id"] for run in runs for alert in run}
    levels = {alert["rarepath"]["severity"] for run in runs for alert in run}
    assert [each for each, _ in posted(server)].count(id) == len(levels)


def test_the_next_rolling_run_delivers_what_an_outage_held_up(tmp_path, monkeypatch):
    monkeypatch.setattr(background, "PATIENCE", 0.01)
    save_checkpoint(checkpoint(), model := tmp_path / "model")
    (tmp_path / "conn.log").write_text("".join(conn_log([traffic(ATTACKS)])))
    given = ["detect", tmp_path / "conn.log", "--model", model, "--save", model]
    with web_server() as server:
        given += ["--to", f"json://{server.address}"]
        answer, server.answer = server.answer, lambda request: (503, {})
        failed = attempt(*given)
        server.answer = answer
        server.got.clear()
        call(*given)
        call(*given)
    assert "wait for the next run" in str(failed.exception)
    raised = {alert["rarepath"]["alert_id"] for alert in parsed(failed.stdout)}
    assert sorted(id for id, _ in posted(server)) == sorted(raised) != []


@pytest.fixture
def rolling(tmp_path):
    """The arguments of a daily run on a log with two attacks."""
    log, model = on_disk(tmp_path, traffic(ATTACKS))
    return ["detect", log, "--model", model, "--save", model, "--alerts", tmp_path / "alerts"]


@pytest.mark.parametrize(("sent", "status"), [(signal.SIGTERM, 143), (signal.SIGKILL, -9)])
def test_a_run_that_is_ended_while_it_delivers_leaves_the_rest_to_the_next(rolling, sent, status):
    with web_server() as server:
        given = [*rolling, "--to", f"json://{server.address}"]
        answer, server.answer = server.answer, lambda request: (503, {})
        command = [Path(sys.executable).with_name("rarepath"), *given]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as run:
            next(line for line in run.stderr if b" scored" in line or b"scored " in line)
            if sent == signal.SIGTERM:
                eventually(lambda: handles(run.pid, sent))
            run.send_signal(sent)
            assert run.wait(30) == status
        server.answer = answer
        call(*given)
    raised = {alert["rarepath"]["alert_id"] for alert in parsed(rolling[-1].read_text())}
    assert sorted(id for id, _ in posted(server)) == sorted(raised) != []


def handles(pid, number):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split("SigCgt:")[1].split()[0], 16) >> (number - 1) & 1


def test_what_waits_under_a_revoked_token_is_named_until_it_is_sent(rolling, monkeypatch):
    monkeypatch.setattr(background, "PATIENCE", 0.01)
    with web_server() as server:
        server.answer = lambda request: (401 if request.path == "/old" else 200, {})
        attempt(*rolling, "--to", f"json://{server.address}/old")
        assert "has not had" in call(*rolling).stderr
        warning = call(*rolling, "--to", f"json://{server.address}/new").stderr
        advised = warning.split("give --to ")[1].split()[0]
        assert not server.got
        done = call(*rolling, "--to", advised.replace("URL", f"json://{server.address}/new"))
    assert len(server.got) >= 2 and "has not had" not in done.stderr
