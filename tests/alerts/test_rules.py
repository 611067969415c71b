import random
from datetime import UTC, datetime
from ipaddress import ip_address, ip_network
from pathlib import Path

import polars as pl
import pytest

from pipeline.alerts.allow_file import AllowFile
from pipeline.alerts.allow_list import AllowList
from pipeline.alerts.rules import Rule
from tests.alerts.evidence import HOST, evidence

ADDRESSES = ["10.0.0.9", "10.0.0.255", "10.0.1.0", "192.0.2.7", "255.255.255.254", "2001:db8::1"]
NETWORKS = [*ADDRESSES, "10.0.0.0/24", "10.0.0.0/8", "0.0.0.0/0", "2001:db8::/32", "::/0"]
DOMAINS = ["example.com", "a.example.com", "b.a.example.com", "a-example.com", "example.org"]
NAMES = [*DOMAINS, "ba.example.com", "example.com.evil.org", "notexample.com", None]
VALUES = {
    **dict.fromkeys(("network", "source", "destination"), NETWORKS),
    "domain": DOMAINS,
    "port": ["0", "22", "22-80", "81-65535", "443"],
    "protocol": ["tcp", "udp", "icmp"],
    "direction": ["inbound", "outbound", "internal"],
    "kind": ["scan", "beacon", "collection"],
    "host": ["printer", "02:00:00:00:00:01", HOST],
    "zone": ["guests", "servers"],
}


def meets(row, condition, value):
    if condition in ("network", "source", "destination"):
        ends = {"source": ["src_ip"], "destination": ["dst_ip"]}.get(condition)
        return any(ip_address(row[e]) in ip_network(value) for e in ends or ["src_ip", "dst_ip"])
    if condition == "domain":
        return f".{row['query' if row['lookup'] else 'server_name']}".endswith(f".{value}")
    if condition == "port":
        ends = [int(port) for port in value.split("-")]
        return row["proto"] != "icmp" and row["dst_port"] in range(ends[0], ends[-1] + 1)
    if condition == "zone":
        return value in (row["src_zone"], row["dst_zone"])
    if condition == "host":
        return value in (row["host"], (row["host_name"] or "").lower(), row["host_mac"])
    return row[{"protocol": "proto"}.get(condition, condition)] == value


@pytest.mark.parametrize("seed", range(6))
def test_rules_match_what_a_plain_loop_does(seed):
    draw = random.Random(seed)

    def some(*values):
        return draw.choices(values, k=120)

    records = evidence(120, src_ip=some(*ADDRESSES), dst_ip=some(*ADDRESSES), ts=some(10.0, 20.0))
    records = records.with_columns(
        kind=pl.Series(some("scan", "beacon", None)),
        proto=pl.Series(some(*VALUES["protocol"])),
        dst_port=pl.Series(some(None, 0, 21, 22, 80, 81, 443, 65535)),
        lookup=pl.Series(some(False, True)),
        query=pl.Series(some(*NAMES)),
        server_name=pl.Series(some(*NAMES)),
        host_name=pl.Series(some("Printer", "laptop", None)),
        src_zone=pl.Series(some("guests", "office", None)),
        dst_zone=pl.Series(some("guests", "servers", None)),
        host_mac=pl.Series(some("02:00:00:00:00:01", None)),
    )
    listed, expected = AllowList(), {}
    for _ in range([1, 3, 60][seed % 3]):
        names = draw.sample(list(VALUES), draw.randint(1, 3))
        conditions = {name: draw.sample(VALUES[name], draw.randint(1, 2)) for name in names}
        expires = draw.choice([None, None, datetime.fromtimestamp(20, UTC)])
        listed = listed.adding(rule := Rule(**conditions, reason="test", expires=expires))
        expected[rule.id] = [
            all(any(meets(row, name, value) for value in conditions[name]) for name in names)
            and not (expires and row["ts"] >= 20)
            for row in records.iter_rows(named=True)
        ]
    allowed, hits = AllowList.from_json(listed.to_json(), "test").match(records)
    assert hits == {id: sum(found) for id, found in expected.items() if any(found)}
    assert allowed.tolist() == list(map(any, zip(*expected.values(), strict=True)))


def test_a_rule_for_a_scanner_does_not_hide_its_beacon():
    listed = AllowList(rules=[Rule(source=HOST, kind="scan", reason="our scanner")])
    records = evidence(3, kind=["scan", "beacon", None])
    assert listed.match(records).allowed.tolist() == [True, False, False]


def test_the_spelling_and_order_of_values_do_not_change_a_rules_id():
    first = Rule(port=[443.0, "22"], protocol="6", host="02-AB-00-00-00-01", reason="one")
    second = Rule(port="22, 443,22-22", protocol="TCP", host="02:ab:00:00:00:01", reason="two")
    assert first.id == second.id


@pytest.mark.parametrize("version", ["0.1.0", "0.2.0"])
def test_a_list_of_an_earlier_release_opens_whole_and_keeps_its_ids(version):
    listed = AllowFile(Path(__file__).parent / f"samples/allow-{version}.json").load()
    assert [rule.id for rule in listed.rules][:2] == ["854208b7", "1750db52"]
    assert AllowList.from_json(listed.to_json(), "test") == listed
    records = evidence(
        4,
        kind=["scan", "beacon", "upload", "upload"],
        src_ip=["10.0.0.5", "10.0.0.5", "10.0.0.6", "10.0.0.6"],
        dst_ip=["10.9.9.9", "10.9.9.9", "203.0.113.4", "203.0.114.4"],
        dst_port=[22, 22, 443, 443],
    )
    assert listed.match(records).hits == {"00000000000000a1": 1, "854208b7": 1}
    assert [each.action for each in listed.history_of("00000000000000a1")] == ["benign"]
