import json
from pathlib import Path

import pytest

from pipeline.history.terms import Period
from tests import named_office
from tests.cli.commands import call, refusal
from tests.flows import flows
from tests.history import scenes
from tests.history.scenes import START, found, record, searched
from tests.records.name_logs import CLIENT, conn, dhcp, dns, ssl, write_logs


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_search_agrees_with_a_group_by_over_real_logs(data):
    logs = data / "zeek-folders/m57"
    records = named_office.records_in(logs)
    call("hunt", logs, "--history", "history")
    for term in scenes.random_terms(records, 100):
        expected = scenes.expected(records, term)
        assert (
            expected and scenes.reported(searched(term, "--history", "history"), term) == expected
        )
    names = scenes.looked_up(records)
    assert set(found(Path("history"), *names).lookups["query"]) >= names


@pytest.fixture
def logs(tmp_path):
    records = [
        dhcp(0, "Reception-PC"),
        dns(10, "cdn.evil.example", "edge.host.example", "203.0.113.9"),
        ssl(11, "cdn.evil.example", "C1", "203.0.113.9"),
        conn(11, "C1", "203.0.113.9"),
        dns(20, "notevil.example", uid="D2"),
        conn(7200, "C2", "203.0.113.90", 22, client="10.0.0.77"),
        conn(7300, "C3", "2001:db8::5", 22, client="fd00::7"),
    ]
    return write_logs(tmp_path / "logs", records)


@pytest.mark.parametrize(
    ("terms", "servers", "queries"),
    [
        (["evil.example"], ["203.0.113.9"], ["cdn.evil.example"]),
        (["hxxps://CDN.evil[.]example/x"], ["203.0.113.9"], ["cdn.evil.example"]),
        (["notevil.example."], [], ["notevil.example"]),
        (["host.example"], [], ["cdn.evil.example"]),
        (["203.0.113.9"], ["203.0.113.9"], ["cdn.evil.example"]),
        (["203.0.113.64/26"], ["203.0.113.90"], []),
        (["2001:DB8:0:0::5"], ["2001:db8::5"], []),
        (["2001:db8::/32", "203.0.113.90"], ["203.0.113.90", "2001:db8::5"], []),
        (["reception-pc"], ["203.0.113.9"], ["cdn.evil.example", "notevil.example"]),
        (["00-00-5E-00-53-01", "443"], ["203.0.113.9"], []),
        (["22"], ["203.0.113.90", "2001:db8::5"], []),
        (["udp/22"], [], []),
        (["203.0.113.0/24", "22/tcp"], ["203.0.113.90"], []),
        ([CLIENT, "10.0.0.0/8", "443"], ["203.0.113.9"], []),
    ],
)
def test_terms_are_found_straight_in_logs(logs, terms, servers, queries):
    lines = searched(*terms, logs)
    assert [line["server_ip"] for line in lines if line["type"] == "connection"] == servers
    assert [line["query"] for line in lines if line["type"] == "lookup"] == queries


def test_a_period_takes_the_connections_that_went_on_in_it():
    times, durations = [START, START, START + 9 * 3600], [1, 5 * 3600, 1]
    record(Path("history"), flows(3, ts=times, duration=durations, dst_port=[1, 2, 3]))

    def ports(since, until):
        return list(
            found(Path("history"), "10.0.0.5", period=Period(since, until)).connections["port"]
        )

    assert ports(START + 3600, None) == ["tcp/2", "tcp/3"]
    assert ports(None, START + 9 * 3600) == ["tcp/1", "tcp/2"]
    assert ports(START + 6 * 3600, START + 7 * 3600) == []


def test_running_totals_and_replies_add_no_connections():
    totals = flows(3, src_port=50_000, open=[True, True, False], src_bytes=[10, 500, 900])
    one_way = {"dst_bytes": None, "dst_packets": None, "conn_state": "FSA"}
    ends = {"src_ip": ["10.0.0.6", "192.0.2.7"], "dst_ip": ["192.0.2.7", "10.0.0.6"]}
    both = flows(
        2, src_port=[50_000, 443], dst_port=[443, 50_000], src_bytes=[3, 4], **ends | one_way
    )
    record(Path("history"), totals[:2])
    counts = ("connections", "sent", "received")
    assert found(Path("history"), "10.0.0.5").connections[counts].rows() == [(1, 500, 5000)]
    record(Path("history"), totals[2:], both)
    assert found(Path("history"), "192.0.2.7").connections[counts].rows() == [
        (1, 900, 5000),
        (1, 3, 4),
    ]


def test_a_name_from_a_log_does_not_drive_the_terminal(logs, capsys):
    from pipeline.history import terminal

    record(Path("history"), flows(1, host_name="pc\x1b[2J\x9b"))
    for show in (terminal.print_found, terminal.write_found):
        show(found(Path("history"), "10.0.0.5"))
        shown = capsys.readouterr().out
        assert "[2J" in shown and "\x1b" not in shown and "\x9b" not in shown
    assert json.loads(shown)["client_name"] == "pc\x1b[2J\x9b"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["evil.example"], "--history DIR"),
        (["evil.example", "--history", "absent"], "no history in absent"),
        (["10.0.0.256", "--history", "absent"], "cannot read '10.0.0.256'"),
        (["10.0.*", "--history", "absent"], "10.1.0.0/16"),
        (["70000", "--history", "absent"], "cannot read"),
        (["22", "--since", "1d", "--until", "2d"], "earlier than"),
    ],
)
def test_mistakes_are_named(arguments, cause):
    assert cause in refusal("search", *arguments)
