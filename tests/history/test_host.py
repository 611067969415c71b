"""A host's page, and indicators, from the command line to the alert."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from pipeline.detector.model_file import save_checkpoint
from pipeline.history.pages import device_called, host_page
from pipeline.history.reader import opened
from pipeline.ranking.weights import NATS
from pipeline.records.simulator import DAY, HOUR, Office, conn_log, simulate
from tests.cli.commands import attempt, call, refusal
from tests.flows import flows
from tests.history.scenes import START, record, searched
from tests.office import trained
from tests.records.name_logs import conn, dhcp, dns, write_logs

OFFICE = Office(hosts=20, days=1, seed=5)
TODAY = OFFICE.start + 7 * DAY
HOST, SERVER, LISTED, SCANNER = "10.0.1.3", "203.0.113.50", "203.0.113.9", "203.0.113.66"
UNANSWERED = {"conn_state": "S0", "dst_bytes": 0, "dst_packets": 0}


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """A day with a beacon, three hosts that meet a listed address, and a listed scanner."""
    folder = tmp_path_factory.mktemp("run")
    hosts = [f"10.0.1.{n}" for n in range(4, 7)]
    added = (
        flows(280, ts=TODAY + 300.0 * np.arange(280), src_ip=HOST, dst_ip=SERVER, dst_port=8443),
        flows(3, ts=TODAY + HOUR + 60.0 * np.arange(3), src_ip=hosts, dst_ip=LISTED),
        flows(3, ts=TODAY + HOUR, src_ip=SCANNER, dst_ip=hosts, **UNANSWERED),
    )
    day = pl.concat([*simulate(replace(OFFICE, start=TODAY)), *added]).sort("ts")
    (folder / "conn.log").write_text("".join(conn_log([day])))
    (folder / "cert.txt").write_text(f"{LISTED}\n{SCANNER}\n")
    save_checkpoint(trained(20), model := folder / "model")
    call("indicators", "add", folder / "cert.txt", "--allow-list", folder / "allow")
    options = ("--model", model, "--save", model, "--allow-list", folder / "allow")
    (folder / "alerts").write_text(call("detect", folder / "conn.log", *options).stdout)
    return folder


def indicator_alerts(lines):
    last = {(each := json.loads(line))["rarepath"]["alert_id"]: each for line in lines.splitlines()}
    return [
        (sorted(alert["host"]["ip"]), alert["rarepath"]["indicator"])
        for alert in last.values()
        if alert["rule"]["name"] == "indicator" and "merged_into" not in alert["rarepath"]
    ]


def test_one_indicator_on_many_hosts_is_one_alert(run):
    hosts = ["10.0.1.4", "10.0.1.5", "10.0.1.6"]
    expected = [(hosts, {"list": "cert.txt", "value": LISTED, "answered": True})]
    assert indicator_alerts((run / "alerts").read_text()) == expected
    hunted = call("hunt", run / "conn.log", "--indicators", run / "cert.txt")
    assert indicator_alerts(hunted.stdout) == expected
    lines = searched(LISTED, "--model", run / "model")
    assert [line["type"] for line in lines] == ["connection"] * 3 + ["alert"]


def test_an_unanswered_lookup_alerts_and_warm_up_names_what_it_met():
    logs = write_logs(
        Path("logs"), [conn(0), dns(5, "a.evil.example") | {"rcode": 3}, conn(9, "C2")]
    )
    Path("list").write_text("evil.example")
    [(_, indicator)] = indicator_alerts(call("hunt", logs, "--indicators", "list").stdout)
    assert indicator == {"list": "list", "value": "evil.example", "answered": False}
    assert "such as evil.example" in attempt("detect", logs, "--indicators", "list").stderr


@pytest.mark.parametrize("source", ["--model", "--history"])
def test_a_command_server_is_no_usual_peer(run, source):
    where = (source, run / ("model" if source == "--model" else "model.history"))
    page = json.loads(call("host", HOST, *where, "--json").stdout)
    [server] = (row for row in page["alerted_peers"] if row["peer"] == SERVER)
    assert (server["connections"], server["sent"], server["other_clients"]) == (280, 280 * 700, 0)
    assert SERVER not in {row["peer"] for row in page["usual_peers"]} != set()
    shown = call("host", HOST, *where).stdout
    assert shown.index("Peers in alerts") < shown.index(SERVER) < shown.index("Usual peers")


def test_the_terms_of_a_finding_are_shown_and_make_its_score(run):
    asked = ("host", HOST, "--model", run / "model", "--peer")
    findings = json.loads(call(*asked, SERVER, "--json").stdout)["findings"]
    [beacon] = (each for each in findings if each["kind"] == "beacon")
    total = sum(term["value"] for term in beacon["terms"])
    assert total / NATS == pytest.approx(beacon["score"], abs=0.01)
    shown = call(*asked, SERVER).stdout
    assert "is in an alert" in shown
    assert all(f"{term['name']}: {term['text']}" in shown for term in beacon["terms"])
    assert "no traffic between" in call(*asked, "192.0.2.200").stdout
    assert "knows nothing" in refusal("host", "printer", "--history", run / "model.history")


def test_a_finding_that_did_not_alert_is_listed():
    calls = flows(30, ts=START + 300.0 * np.arange(30), src_ip=HOST, dst_ip=SERVER)
    finding = {"id": "0" * 16, "kind": "beacon", "host": HOST, "address": HOST, "peer": SERVER}
    finding |= {"port": "tcp/443", "direction": "outbound", "first": START, "connections": 30}
    finding |= {"allowed": False, "terms": [{"name": "rhythm", "value": 7.0}]}
    recorder = record(Path("history"), calls)
    for day, score in ((1, 0.7), (0, 0.55)):  # the later state counts, whichever comes first
        recorder.add_findings(pl.DataFrame([finding | {"last": START + day * DAY, "score": score}]))
        recorder.flush()
    shown = call("host", HOST, "--history", "history").stdout
    assert "Findings that did not alert: 1" in shown and "0.70" in shown
    why = call("host", HOST, "--history", "history", "--peer", SERVER).stdout
    assert "scored 0.70, and gave no alert" in why and "+7.00  rhythm" in why


def page_of(host):
    with opened(Path("history")) as history:
        return host_page(history, device_called(history, host) or host)


def test_a_scanned_workstation_is_no_server():
    def scan(scanner):
        ends = {"src_ip": scanner, "dst_ip": HOST, "ts": START + np.arange(5) * DAY}
        closed = flows(5, dst_port=np.arange(5), **ends | UNANSWERED)
        return pl.concat([closed, flows(5, dst_port=445, **ends)])

    users = flows(2, src_ip=["10.0.1.7", "10.0.1.8"], dst_ip=HOST, dst_port=8080)
    record(Path("history"), scan("10.0.0.98"), scan("10.0.0.99"), flows(1, src_ip=HOST))
    assert page_of(HOST).role == "client of 0 inside and 1 outside peer"
    record(Path("history"), users)
    assert page_of(HOST).role.startswith("server on tcp/8080;")


def test_a_peer_is_new_for_a_day():
    peers = ["192.0.2.1", "192.0.2.2", "192.0.2.1", "192.0.2.3"]
    record(Path("history"), flows(4, ts=START + np.array([0, 2, 5, 5]) * DAY, dst_ip=peers))
    assert list(page_of("10.0.0.5").as_client.filter("new")["peer"]) == ["192.0.2.3"]


def test_a_page_follows_its_device_to_another_address():
    first, second, laptop, phone = (
        "10.0.0.21",
        "10.0.0.22",
        "00:00:5e:00:53:01",
        "00:00:5e:00:53:02",
    )
    records = [
        dhcp(0, "laptop", first, laptop),
        conn(10, "C1", "192.0.2.1", client=first),
        dhcp(9000, "laptop", second, laptop),
        dhcp(9001, "phone", first, phone),
        conn(9500, "C2", "192.0.2.2", client=second),
        conn(9600, "C3", "192.0.2.3", client=first),
    ]
    call("hunt", write_logs(Path("logs"), records), "--history", "history")
    for name in ("Laptop", laptop, second):
        assert list(page_of(name).addresses["address"]) == [first, second]
        assert sorted(page_of(name).as_client["peer"]) == ["192.0.2.1", "192.0.2.2"]
    assert list(page_of(first).as_client["peer"]) == ["192.0.2.3"]
    assert [line["server"] for line in searched("phone", "--history", "history")] == ["192.0.2.3"]
