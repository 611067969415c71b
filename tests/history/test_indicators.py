import json
import random
import time
from ipaddress import ip_address, ip_network
from pathlib import Path

import polars as pl
import pytest

from pipeline.detector.tracking.entities import identify
from pipeline.history.indicators.file import IndicatorFile
from pipeline.history.indicators.lists import FollowedIndicators, Indicators, as_list
from pipeline.history.indicators.reading import read_list
from pipeline.history.matching import ValueSet
from tests.cli.commands import call, refusal
from tests.flows import flows
from tests.history.scenes import record

ADDRESS, DOMAIN = "203.0.113.9", "evil.example"
ALLOW = ("--allow-list", "allow.json")


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(text, **options):
    Path("list").write_bytes(text.encode("utf-8-sig"))
    return read_list(Path("list"), **options)


def attribute(type, value, **more):
    return {"type": type, "value": value, "to_ids": True, "category": "Network activity"} | more


def stix(*patterns, **more):
    objects = [{"type": "indicator", "pattern": pattern} | more for pattern in patterns]
    observed = {"type": "domain-name", "id": "domain-name--1", "value": "victim.example"}
    return json.dumps({"type": "bundle", "objects": [*objects, observed]})


MISP = {
    "Attribute": [
        attribute("ip-dst|port", f"{ADDRESS}|443"),
        attribute("link", "https://cert.example/report"),
        attribute("domain", "context.example", to_ids=False),
        attribute("domain", "mistake.example", deleted=True),
    ],
    "Object": [
        {"Attribute": [attribute("url", f"http://{DOMAIN}/a"), attribute("filename", "a.zip")]}
    ],
}
# Each list holds ADDRESS and DOMAIN. The number says how many things it must say it left out.
LISTS = {
    "plain": (f"{ADDRESS}\n\n{DOMAIN}", 0),
    "comments": (f"# a.example\n; b\n// c\n{ADDRESS} # d.example\n{DOMAIN} ; SBL1\n", 0),
    "defanged": ("203[.]0[.]113[.]9\r\nhXXps[://]EVIL(dot)example/a,b.php?c=d\r\n", 0),
    "ports": (f"{ADDRESS}:8080\nhttp://user:word@{DOMAIN}:81/#x\n", 0),
    "bullets": (f"Indicators of compromise\n- {ADDRESS} (C2)\n2. *.{DOMAIN}.\n", 1),
    "labels": (f"IP: {ADDRESS}\nC2 domain: {DOMAIN}\nSeen by cert.example\ndropper.exe\n", 2),
    "one line": (f"{ADDRESS}, '{DOMAIN}'", 0),
    "hosts file": (f"0.0.0.0 {DOMAIN}\n{ADDRESS}/32\n", 0),
    "mistakes": (
        f"{ADDRESS}\n{DOMAIN}\n203.0.113.256\n203.0.113.010\n10.0.0.0/33\nme@a.example",
        4,
    ),
    "no header": (f"2026-01-05,{ADDRESS},https://cert.example/1\n2026-01-05,{DOMAIN},\n", 1),
    "csv": (
        f'Report\n\nsource;IOC Value;url\na.example;{ADDRESS};b.example\n"x;\ny";{DOMAIN};\n',
        0,
    ),
    "csv of two columns": (f"ip,domain,seen by\n{ADDRESS},,a.example\n-,{DOMAIN},a.example\n", 0),
    "csv with types": (f"type,value\nip,{ADDRESS}\nfilename,a.zip\ndomain,{DOMAIN}\n", 1),
    "commented header": (f'# "seen", "ioc_value"\n"a.example", "{ADDRESS}:1"\n"", "{DOMAIN}"\n', 0),
    "zeek": (
        f'#fields\tindicator\tindicator_type\tmeta.url\n{ADDRESS}\tIntel::ADDR\t"a.example\n'
        f"{DOMAIN}/x\tIntel::URL\t-\na.zip\tIntel::FILE_NAME\t-\n",
        1,
    ),
    "misp": (json.dumps({"response": [{"Event": MISP}]}), 4),
    "stix": (
        stix(
            f"[network-traffic:dst_ref.type = 'ipv4-addr' "
            f"AND network-traffic:dst_ref.value = '{ADDRESS}']",
            f"[domain-name:value IN ('{DOMAIN}') AND domain-name:value NOT = 'good.example']",
            "[file:name = 'a.zip']",
        ),
        1,
    ),
}


@pytest.mark.parametrize("name", LISTS)
def test_lists_are_read_as_people_write_them(name):
    text, left_out = LISTS[name]
    listed = read(text)
    assert sorted(listed.entries["value"]) == [ADDRESS, DOMAIN]
    assert len(listed.left_out) == left_out, listed.left_out


def test_other_spellings_become_those_of_the_records():
    listed = read(
        "[2001:DB8:0::1]:443\n2001:db8:1::5/48\n203.0.113.77/255.255.255.0\nbücher.example"
    )
    values = {"2001:db8::1", "2001:db8:1::/48", "203.0.113.0/24", "xn--bcher-kva.example"}
    assert set(listed.entries["value"]) == values


def test_revoked_and_expired_indicators_are_left_out():
    pattern = f"[url:value = 'https://{DOMAIN}/']"
    assert read(stix(pattern, revoked=True)).entries.is_empty()
    assert list(read(stix(pattern, valid_until="2020-01-01T00:00:00Z")).left_out["refusal"]) == [
        "expired"
    ]
    assert read(stix(pattern, valid_until="2100-01-01T00:00:00Z")).entries.rows() == [
        (DOMAIN, 4102444800)
    ]


@pytest.mark.parametrize(
    ("entry", "reason"),
    [
        ("192.168.1.5", "private"),
        ("10.0.0.0/7", "private"),
        ("fe80::1", "private"),
        ("198.51.100.7", "private"),  # in the home network
        ("8.8.8.8", "resolver"),
        ("1.1.1.0/24", "resolver"),
        ("google.com", "popular"),
        ("https://github.com/someone/malware", "popular"),
        ("co.uk", "popular|anyone"),
        ("hopto.org", "popular|anyone"),
    ],
)
def test_what_would_match_harmless_traffic_needs_force(entry, reason):
    kept = [DOMAIN, "someone.duckdns.org", "someone.github.io"]
    text = "\n".join([entry, *kept])
    listed = read(text, home_net=["198.51.100.0/24"])
    assert sorted(listed.entries["value"]) == kept
    assert listed.left_out["refusal"].str.contains(reason).item()
    assert len(read(text, force=True).entries) == 4


def test_matching_agrees_with_comparing_each_pair():
    rng = random.Random(0)

    def address():
        return str(ip_address(rng.choice([0xCB007100, 0x20010DB8 << 96]) + rng.randrange(2048)))

    def name():
        return ".".join(rng.choices(["a", "b", "ab", "9"], k=rng.randrange(1, 5))) + ".test"

    def covers(entry, value):
        if entry.endswith("test") or value.endswith("test"):
            return f".{value}".endswith(f".{entry}")
        return ip_address(value) in ip_network(entry)

    def width(entry):
        return -len(entry) if entry.endswith("test") else ip_network(entry).num_addresses

    networks = [str(ip_network(address()).supernet(rng.randrange(1, 8))) for _ in range(30)]
    entries = [*networks, *(make() for make in (address, name) for _ in range(15))]
    values = [make() for make in (address, name) for _ in range(300)]
    covering = {value: [entry for entry in entries if covers(entry, value)] for value in values}
    expected = {value: min(each, key=width) for value, each in covering.items() if each}
    assert 50 < len(expected) < len(covering)
    assert dict(ValueSet(pl.Series(entries)).find(pl.Series(values)).iter_rows()) == expected


def entries(name, *values, expires=None):
    return as_list(pl.DataFrame({"value": values}).with_columns(expires=None), name, expires)


INBOUND = {"src_ip": ADDRESS, "dst_ip": "10.0.0.5"}
UNANSWERED = {"conn_state": "S0", "dst_bytes": 0, "dst_packets": 0}
ONE_WAY = {"proto": "udp", "conn_state": None, "dst_bytes": None, "dst_packets": None}


@pytest.mark.parametrize(
    ("flow", "indicator"),
    [
        ({}, None),
        ({"dst_ip": ADDRESS}, ADDRESS),
        ({"dst_ip": ADDRESS, **UNANSWERED}, ADDRESS),
        ({"server_name": f"cdn.{DOMAIN}"}, DOMAIN),
        ({"server_name": f"not{DOMAIN}"}, None),
        ({"lookup": True, "query": DOMAIN, "nxdomain": True, **ONE_WAY}, DOMAIN),
        ({"lookup": True, "query": "a.example", "answers": f"b.example,{ADDRESS}"}, ADDRESS),
        (INBOUND, ADDRESS),
        (INBOUND | UNANSWERED, None),
        (INBOUND | ONE_WAY, None),
        ({"dst_ip": ADDRESS, "proto": "icmp", "src_port": 3, "dst_port": 3}, None),
    ],
)
def test_contacts_and_lookups_match_and_unanswered_probes_do_not(flow, indicator):
    listed = Indicators(pl.concat(entries(name, ADDRESS, DOMAIN) for name in ("cert", "feed")))
    matched = listed.match(identify(pl.concat([flows(1, **flow), flows(1)]), ()))
    assert matched.rows() == [(indicator, indicator and "cert, feed"), (None, None)]
    assert matched.dtypes == [pl.String, pl.String]


def test_a_run_follows_changes_and_expiry(monkeypatch):
    store, warnings = IndicatorFile(Path("allow.json")), []
    followed, flow = (
        FollowedIndicators(store, warnings.append),
        identify(flows(1, dst_ip=ADDRESS), ()),
    )
    assert followed(flow).row(0) == (None, None)
    store.change(lambda _: entries("cert", ADDRESS, expires=time.time() + 100))
    assert followed(flow).row(0) == (ADDRESS, "cert")
    Path("allow.json.indicators").write_text("damaged")
    assert followed(flow).row(0) == (ADDRESS, "cert") and "stay as they were" in warnings[0]
    later = time.time() + 200
    monkeypatch.setattr(time, "time", lambda: later)
    assert followed(flow).row(0) == (None, None)


def test_adding_a_list_searches_the_history_and_shows_what_is_no_indicator():
    record(Path("history"), flows(3, dst_ip=[ADDRESS, ADDRESS, "192.0.2.7"]))
    Path("cert.txt").write_text(f"{ADDRESS}\nsee the report\n8.8.8.8\n")
    added = call(
        "indicators", "add", "cert.txt", "--expires", "30d", "--history", "history", *ALLOW
    )
    assert (json.loads(added.stdout)["term"], json.loads(added.stdout)["connections"]) == (
        ADDRESS,
        2,
    )
    assert "line 2: see the report" in added.stderr and "line 3: 8.8.8.8" in added.stderr

    Path("cert.txt").write_text(f"{DOMAIN}\n")
    assert "replacing" in call("indicators", "add", "cert.txt", *ALLOW).stderr
    assert json.loads(call("indicators", "list", *ALLOW).stdout)["expires"] is None
    assert call("indicators", "list", "cert.txt", *ALLOW).stdout == f"{DOMAIN}\n"
    call("indicators", "remove", "cert.txt", *ALLOW)
    assert "no list" in refusal("indicators", "remove", "cert.txt", *ALLOW)


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("", [], "holds no indicator"),
        ('{"Event": {"Attribute": [', [], "as MISP's or STIX's JSON"),
        ('{"rows": [1]}', [], "holds no indicator"),
        (f'ip,note\n{ADDRESS},"open\n{ADDRESS},b\n', [], "as a table"),
        (f"a,b\n1,{ADDRESS}\n", ["--column", "c"], "no column 'c'"),
        (f"a,b\ncert.example,{ADDRESS}\n", [], "which column"),
        (f"#fields\tindicator\tmeta.source\n{ADDRESS},cert.example\n", [], "which column"),
        (ADDRESS, ["--expires", "2020-01-01"], "has passed"),
    ],
)
def test_mistakes_are_named(text, options, cause):
    Path("list").write_text(text)
    assert cause in refusal("indicators", "add", "list", *options, *ALLOW)
