import itertools
import random
import re
from pathlib import Path

import numpy as np
import orjson
import polars as pl
import pytest

from pipeline.errors import RarepathError
from pipeline.identity.domains import domain_of
from pipeline.identity.names import Names, feed
from pipeline.records import Tally, native_lines, parse_messages, read_files, stream
from pipeline.records.bookmarks import Bookmarks, SavedBookmarks
from pipeline.records.schema import FLOW_SCHEMA, without_lookups
from tests.records import samples as s
from tests.records.name_logs import (
    CLIENT,
    PROXY,
    RESOLVER,
    SERVER,
    conn,
    connect,
    dhcp,
    dns,
    http,
    ssl,
    write_logs,
)
from tests.records.samples import jsonl, read

OTHER, DAY, WEEK = "198.51.100.9", 86_400, 7 * 86_400
NAMED = {"server_name": "www.example.co.uk", "domain": "example.co.uk"}
WWW = NAMED["server_name"]
UNCONFIRMED, PROXIED = NAMED | {"unconfirmed": True}, NAMED | {"proxied": True}
NAMES = ("server_name", "domain", "proxied", "unconfirmed", "host_name")
LONG = "a" * 40


def names_of(flows, row=-1):
    flows = without_lookups(flows)
    return {n: v for n, v in flows.select(NAMES).row(row, named=True).items() if v}


CASES = {
    "SNI": ([ssl(10.1, WWW), conn(10)], NAMED),
    "Host, with a port": ([http(10.1, "WWW.Example.co.uk.:8080"), conn(10)], NAMED),
    "the first of two hosts": ([http(10.1, WWW), http(11, "b.example"), conn(10)], NAMED),
    "an address for a Host": ([http(10.1, SERVER), conn(10)], {}),
    "DNS, through a CNAME": ([dns(9, WWW, "x.cdn.example", OTHER, SERVER), conn(10)], NAMED),
    "DNS, for IPv6": (
        [dns(9, WWW, "2001:0db8:0:0:0:0:0:7"), conn(10, server="2001:db8::7")],
        NAMED,
    ),
    "the answer before it began": (
        [dns(1, "a.example", SERVER), dns(9, WWW, SERVER), dns(50, "b.example", SERVER),
         conn(10, duration=99)],
        NAMED,
    ),
    "another client's answer": ([dns(9, WWW, SERVER, client="10.0.0.6"), conn(10)], {}),
    "an answer by multicast": ([dns(9, WWW, SERVER, port=5353), conn(10)], {}),
    "an answer of long ago": ([dns(9, WWW, SERVER), conn(10 + WEEK)], {}),
    "its own name is missing": ([ssl(1, WWW, uid="C0"), conn(1, "C0"), conn(900)], NAMED),
    "a server inside": ([ssl(10.1, WWW, server=PROXY), conn(10, server=PROXY)], {}),
    "a client outside": (
        [dhcp(0, "pc"), ssl(10, WWW, client=OTHER, server=CLIENT),
         conn(10, client=OTHER, server=CLIENT)],
        {"host_name": "pc"},
    ),
    "SNI that DNS confirms": (
        [dns(1, WWW, SERVER), dns(9, "b.example", SERVER), ssl(10, WWW), conn(10)],
        NAMED,
    ),
    "SNI that DNS does not show": (
        [dns(1, "b.example", OTHER), ssl(10, WWW), conn(10)],
        UNCONFIRMED,
    ),
    "forged SNI of a domain in use": ([dns(1, WWW, OTHER), ssl(10, WWW), conn(10)], {}),
    "forged SNI at a resolved address": (
        [dns(1, WWW, SERVER), ssl(10, "bank.example"), conn(10)],
        NAMED,
    ),
    "a proxy's tunnel": (
        [ssl(10, "b.example", server=PROXY), connect(10.1, WWW), conn(10, server=PROXY)],
        PROXIED,
    ),
    "a proxy's URL": (
        [http(10, "b.example", f"HTTP://u:p@{WWW}:81/a?b", server=PROXY), conn(10, server=PROXY)],
        PROXIED,
    ),
    "an address behind a proxy": (
        [connect(10, OTHER), conn(10, server=PROXY)],
        {"server_name": OTHER, "domain": OTHER, "proxied": True},
    ),
    "an inside address behind a proxy": ([connect(10, RESOLVER), conn(10, server=PROXY)], {}),
    "a proxy that was asked nothing": ([connect(1, WWW, "C0"), conn(10, server=PROXY)], {}),
    "a proxy outside": ([connect(10, WWW, server=SERVER), conn(10)], PROXIED | UNCONFIRMED),
    "WinRM posing as a proxy": (
        [connect(10, WWW, port=5985), conn(10, server=PROXY, port=5985)],
        {},
    ),
    "a scan posing as proxies": (
        [*(connect(n, WWW, f"C{n}", f"10.0.2.{n}") for n in range(5)), conn(9, "C4", "10.0.2.4")],
        {},
    ),
    "SNI at an address that DNS gave for another domain six days ago": (
        [dns(0, "shop.example", SERVER), ssl(6 * DAY, WWW), conn(6 * DAY)],
        NAMED,
    ),
    "forged SNI of a domain in use, at an address that DNS gave days ago": (
        [dns(0, WWW, SERVER), dns(2 * DAY, "bank.example", OTHER), ssl(2 * DAY, "bank.example"),
         conn(2 * DAY)],
        NAMED,
    ),
    "a resolver that asks again for a CNAME's target": (
        [dns(0, WWW, "E1.cdn.example", OTHER), dns(120, "e1.cdn.example", SERVER), conn(121)],
        NAMED,
    ),
    "SNI that such a second lookup confirms": (
        [dns(0, WWW, "e1.cdn.example", OTHER), dns(120, "e1.cdn.example", SERVER), ssl(121, WWW),
         conn(121)],
        NAMED,
    ),
    "SNI of a site that is also a CNAME's target": (
        [dns(0, "b.example", WWW, OTHER), dns(120, WWW, SERVER), ssl(121, WWW), conn(121)],
        NAMED,
    ),
    "a lease through a relay": (
        [dhcp(0, "pc", None) | {"client_addr": CLIENT, "msg_types": "INFORM,ACK"}, conn(10)],
        {},
    ),
    "an offer alone": ([dhcp(0, "pc") | {"msg_types": "DISCOVER,OFFER"}, conn(10)], {}),
    "a lease": ([dhcp(0, "Jo-PC"), dhcp(5, None), conn(10)], {"host_name": "jo-pc"}),
    "a lease that has passed on": ([dhcp(0, "jo"), dhcp(5, None, mac="other"), conn(10)], {}),
    "a later lease": (
        [dhcp(0, "jo"), dhcp(60, "pat", mac="other"), conn(10, duration=99)],
        {"host_name": "jo"},
    ),
}  # fmt: skip


@pytest.mark.parametrize(("records", "expected"), CASES.values(), ids=CASES)
def test_names_from_a_folder_and_from_a_mixed_log(records, expected, tmp_path):
    flows = read(write_logs(tmp_path, records)).frame
    assert names_of(flows) == expected
    assert len(without_lookups(flows)) == sum("conn_state" in record for record in records)
    assert read(jsonl(*records)).records == read(tmp_path).records


@pytest.mark.parametrize(
    ("name", "domain"),
    [
        ("a.b.example.com", "example.com"),
        ("d1.cloudfront.net", "d1.cloudfront.net"),
        ("s3.amazonaws.com", "s3.amazonaws.com"),
        ("elsewhere-my.sharepoint.com", "elsewhere-my.sharepoint.com"),
        ("vm.westeurope.cloudapp.azure.com", "vm.westeurope.cloudapp.azure.com"),
        ("portal.azure.com", "azure.com"),
        ("0a1b.data.mine.mooo.com", "mine.mooo.com"),
        ("stats.g.doubleclick.net", "doubleclick.net"),
        ("wpad", None),
        ("192.0.2.7", None),
        ("a..example.com", None),
    ],
)
def test_the_domain_is_the_registered_or_the_rented_name(name, domain):
    assert domain_of(name) == domain


def test_a_name_is_made_short_and_harmless():
    hostile = "\x1b[2J<b>=@x é" + "y" * 9000 + ".\\x07<a>.example.com"
    found = names_of(read(jsonl(dhcp(0, hostile), ssl(1, hostile), conn(1))).frame)
    assert found["domain"] == "example.com"
    for name in ("server_name", "host_name"):
        assert re.fullmatch(r"y{236}\.\?\?a\?\.example\.com", found[name])


EVE_DNS = s.EVE | {"event_type": "dns", "flow_id": 5, "dest_ip": RESOLVER, "dest_port": 53}
EVE_DNS |= {"timestamp": "2024-03-05T15:59:59.000000+0200"}
FROM_SERVER = {"src_ip": RESOLVER, "src_port": 53, "dest_ip": CLIENT, "dest_port": 50_000}
ANSWERS = [{"rrtype": "CNAME", "rdata": "x.example"}, {"rrtype": "SOA"}, {"rdata": SERVER}]
EVE_AT_START = s.EVE | {"timestamp": s.SURICATA["flow"]["start"]}
BEAT = {
    "@timestamp": "2024-03-05T14:00:00.300Z",
    "source": {"address": CLIENT, "port": 50_000},
    "destination": {"address": SERVER, "port": 443},
}
FORMS = {
    "EVE tls": EVE_AT_START | {"event_type": "tls", "tls": {"sni": WWW}},
    "EVE quic": EVE_AT_START | {"event_type": "quic", "quic": {"version": "1", "sni": WWW}},
    "EVE http": EVE_AT_START | {"event_type": "http", "http": {"hostname": WWW, "url": "/"}},
    "EVE dns 1": EVE_DNS | FROM_SERVER | {"dns": {"rrname": WWW, "rdata": SERVER}},
    "EVE dns 2": EVE_DNS | {"dns": {"rrname": WWW, "answers": ANSWERS}},
    "EVE dns 2, grouped": EVE_DNS | {"dns": {"rrname": WWW, "grouped": {"A": [OTHER, SERVER]}}},
    "EVE dns 3": EVE_DNS | {"dns": {"queries": [{"rrname": WWW}], "answers": ANSWERS}},
    "Zeek's list of answers": dns(-1, WWW) | {"answers": ["x.example", SERVER]},
    "Zeek, tagged": {"ssl": ssl(0, WWW), "sensor": "edge"},
    "Zeek, as a string": {"message": orjson.dumps(ssl(0, WWW)).decode()},
    "Zeek by Filebeat": BEAT | {"zeek": {"session_id": "C1", "ssl": {"server": {"name": WWW}}}},
    "EVE by Filebeat": BEAT | {"suricata": {"eve": {"event_type": "tls", "tls": {"sni": WWW}}}},
    "EVE dns from Elasticsearch": BEAT
    | {
        "destination": {"ip": RESOLVER, "port": 53},
        "suricata": {"eve": {"event_type": "dns", "dns": {"type": "answer", "rrname": WWW}}},
        "dns": {"answers": [{"type": "A", "data": SERVER}]},
    },
}


@pytest.mark.parametrize("event", FORMS.values(), ids=FORMS)
def test_every_form_names_a_flow(event):
    result = read(jsonl(event, s.SURICATA))
    assert names_of(result.frame) == NAMED
    assert str(result.tally) == "1 read, 0 skipped, 0 rejected; 1 more gave names"


def eve_dhcp(kind, mac, **fields):
    lease = {"dhcp_type": kind, "client_mac": mac, "assigned_ip": "0.0.0.0", **fields}
    return EVE_AT_START | {"event_type": "dhcp", "src_ip": "0.0.0.0", "dhcp": lease}


def test_only_suricatas_acknowledgement_gives_an_address():
    ours, theirs = "00:00:5e:00:53:01", "00:00:5e:00:53:02"
    asked = eve_dhcp("request", ours, requested_ip=CLIENT, hostname="pc")
    given = eve_dhcp("ack", ours, assigned_ip=CLIENT)
    refused = (
        eve_dhcp("request", theirs, requested_ip=CLIENT, hostname="phone"),
        eve_dhcp("nak", theirs),
    )
    for events, expected in (([given], (ours, None)), ([asked, given, *refused], (ours, "pc"))):
        assert read(jsonl(*events, s.SURICATA)).frame["host_mac", "host_name"].rows() == [expected]


def eve_dns(second, kind, name, **fields):
    time = {"timestamp": f"2024-03-05T13:58:{second:02}.000000+0000"}
    return EVE_DNS | time | {"dns": {"type": kind, "rrname": name, **fields}}


ASKED_APART = [
    eve_dns(0, "query", "mute.example"),
    eve_dns(1, "query", WWW),
    eve_dns(2, "query", "mute.example"),  # sent again
    eve_dns(3, "answer", WWW, rcode="NXDOMAIN"),
    eve_dns(30, "query", "last.example"),
]


def test_a_query_and_its_response_are_one_lookup_and_so_is_a_query_alone():
    expected = [(WWW, True), ("mute.example", None), ("last.example", None)]
    assert read(jsonl(*ASKED_APART)).frame["query", "nxdomain"].rows() == expected
    names, found = Names(), []
    for event in ASKED_APART:  # as on Kafka, by a new worker each time
        sightings = parse_messages([orjson.dumps(event)]).sightings
        found += names.join(FLOW_SCHEMA.to_frame(), sightings)["query", "nxdomain"].rows()
        names = Names.loaded(names.dump())
    assert found == expected[:2]


def as_they_arrive(records):
    """The domain of each flow, from one message at a time."""
    names, found = Names(), []
    for record in records:
        parsed = parse_messages([orjson.dumps(record)])
        flows = FLOW_SCHEMA.to_frame() if parsed.frame is None else parsed.frame
        found += without_lookups(names.join(flows, parsed.sightings))["domain"].to_list()
    return found


def test_a_timely_sni_holds_when_the_log_of_lookups_is_behind_and_a_forged_one_soon_fails():
    def visit(at, server):
        return [ssl(at, WWW, f"C{at}", server), conn(at, f"C{at}", server, duration=1)]

    def late(at, server):
        return [ssl(at + 10, "b.example", "Cb", "192.0.2.99"), dns(at - 0.1, WWW, server)]

    moving = [
        r for n in range(3) for r in visit(99 * n, f"192.0.2.{n}") + late(99 * n, f"192.0.2.{n}")
    ]
    assert as_they_arrive(moving) == [NAMED["domain"]] * 3
    assert as_they_arrive(moving + visit(300, OTHER) + visit(360, OTHER))[-1] is None
    assert as_they_arrive([dns(0, WWW, SERVER), *visit(300, OTHER)]) == [None]


def test_a_reply_gets_the_name_of_its_request():
    reply = s.NETFLOW | {"src_ip": SERVER, "src_port": 443, "dest_ip": CLIENT, "dest_port": 50_000}
    flows = read(jsonl(FORMS["EVE tls"], s.NETFLOW, reply)).frame
    assert flows["domain"].to_list() == [NAMED["domain"]] * 2


def test_faulty_and_nameless_records_are_skipped_and_names_alone_are_no_input():
    tally = read(jsonl(ssl(0, None), ssl(0, WWW) | {"ts": "noon"}, conn(0))).tally
    assert (tally.skipped, tally.rejected, tally.names) == (2, 0, 0)
    with pytest.raises(RarepathError, match="1 records give only names"):
        read(jsonl(ssl(0, WWW)))


def test_native_records_keep_their_names_and_a_lone_domain_column_is_not_one():
    flows = read(jsonl(dhcp(0, "pc"), connect(1, WWW), conn(1, server=PROXY))).frame
    assert names_of(parse_messages(native_lines(flows)).frame) == PROXIED | {"host_name": "pc"}
    assert names_of(read(jsonl(s.NATIVE | {"domain": "corp.example"})).frame) == {}


def busy_day(seed, count=150):
    """Records in the order in which Zeek writes them, and each flow's true domain."""
    rng, records, truth = random.Random(seed), [dhcp(0, "pc")], {}
    for n in range(count):
        at, site = 20.0 * n, rng.randrange(9)
        name, server, uid = f"w{n}.site{site}.example", f"192.0.2.{site // 2}", f"C{n}"
        records += [dns(at, f"{n}{LONG}.t.example", uid="D0")]
        if rng.random() < 0.3:
            records += [connect(at + 1, name, uid), conn(at + 1, uid, PROXY, 3128)]
        else:
            records += [dns(at, name, server, uid=f"D{n}")]
            records += [ssl(at + 1.1, name, uid, server)] * rng.randrange(2)
            records += [conn(at + 1, uid, server)]
        truth[uid] = f"site{site}.example"
    return records, truth


def test_the_order_of_files_and_the_size_of_batches_change_nothing(tmp_path, monkeypatch):
    records, truth = busy_day(0)
    whole = read(write_logs(tmp_path, records)).frame
    assert dict(whole.drop_nulls("domain")[["id", "domain"]].iter_rows()) == truth
    for paths in list(itertools.permutations(tmp_path.iterdir()))[::50]:
        assert pl.concat(read_files(paths)).equals(whole)
    monkeypatch.setattr(stream, "PIECE_BYTES", 4000)
    monkeypatch.setattr(feed, "MAX_WAITING", 400)
    assert read(tmp_path).frame.equals(whole)
    by_start = jsonl(*sorted(records, key=lambda record: record["ts"]))
    assert read(by_start).records == whole.drop("line").to_dicts()


@pytest.mark.parametrize("name", ["dns.json", "a.json"])
def test_a_json_log_of_names_is_found_whatever_it_is_called(name, tmp_path):
    (tmp_path / name).write_text(jsonl(dns(0, WWW, SERVER)))
    (tmp_path / "conn.json").write_text(jsonl(conn(1)))
    tally = Tally()
    assert (
        names_of(pl.concat(read_files([tmp_path / "conn.json", tmp_path / name], tally))) == NAMED
    )
    assert str(tally) == "1 read, 0 skipped, 0 rejected; 1 more gave names"


def test_each_lookup_is_a_row_of_its_own_in_order_of_time(tmp_path):
    lookups = [dns(20, WWW, SERVER), dns(40, "gone.example.com") | {"rcode_name": "NXDOMAIN"}]
    records = [conn(0), lookups[0] | {"rcode_name": "NOERROR"}, conn(30, "C2"), lookups[1]]
    rows = read(write_logs(tmp_path, records)).frame
    assert rows["lookup", "dst_ip", "query", "query_domain", "nxdomain", "answers"].rows() == [
        (False, SERVER, None, None, None, None),
        (True, RESOLVER, WWW, "example.co.uk", False, SERVER),
        (False, SERVER, None, None, None, None),
        (True, RESOLVER, "gone.example.com", "example.com", True, None),
    ]
    assert len(read(tmp_path / "dns.log").frame) == 2
    assert (
        parse_messages(native_lines(rows)).frame.drop("line", "message").equals(rows.drop("line"))
    )


@pytest.mark.parametrize(
    "name", ["wpad", "printer.local", "nas.lan", "x.0a1bff", "7.2.0.192.in-addr.arpa"]
)
def test_a_name_under_no_public_suffix_has_no_domain(name):
    assert read(jsonl(dns(0, name))).frame["query", "query_domain"].rows() == [(name, None)]


def test_native_records_of_0_2_0_keep_their_rows_of_lookups():
    asked = {"query": "x.t.example", "query_domain": "t.example", "queries": 9, "query_bytes": 500}
    alone = {name: s.NATIVE[name] for name in ("ts", "src_ip", "dst_ip")} | {"open": True}
    rows = read(jsonl(s.NATIVE | asked, alone | asked)).frame
    assert rows["lookup", "query"].rows() == [(False, None), (True, "x.t.example")]


def test_dumped_or_followed_by_its_changes_it_goes_on_as_it_would_have():
    messages = [orjson.dumps(record) for record in busy_day(1)[0]]

    def joined(names, part):
        parsed = parse_messages(part)
        before = np.searchsorted(parsed.frame["message"], parsed.sightings["message"])
        return names.join(parsed.frame, parsed.sightings, before).drop("message")

    # So small that entries give way.
    whole, first, follower = (Names(share=0.0002) for _ in range(3))
    expected, parts = joined(whole, messages), []
    for start in range(0, len(messages), 97):
        parts.append(joined(first, messages[start : start + 97]))
        follower.apply(first.changes())
        assert follower.dump() == first.dump()
        first, dump = Names(share=0.0002), first.dump()
        first.apply(dump)
    assert pl.concat(parts).equals(expected)
    assert (first.dump(), first.changes()) == (whole.dump(), b"")


def test_a_rolling_run_keeps_names_and_counts_no_lookup_twice(tmp_path):
    lookups = [dns(9000 * n, f"{n:050}.t.example") for n in range(30)]
    saved, dump, found = SavedBookmarks(), b"", []
    for records in (
        [dns(0, WWW, SERVER), conn(1, "C0", OTHER), *lookups[:20]],
        [dns(0, WWW, SERVER), conn(1, "C0", OTHER), *lookups, conn(300_000)],
    ):
        marks, names = Bookmarks(saved), Names()
        names.apply(dump)
        batches = read_files(write_logs(tmp_path, records), bookmarks=marks, names=names)
        found.append(pl.concat(map(marks.take, batches)))
        saved, dump = marks.saved(all_taken=True), names.dump()
    assert [flows["lookup"].sum() for flows in found] == [21, 10]
    assert names_of(found[1]) == NAMED


def test_after_an_early_end_the_next_run_takes_only_the_other_lookups(tmp_path):
    logs = write_logs(tmp_path, [dns(n // 2, f"{n}.t.example", SERVER) for n in range(9)])
    saved, dump, found = SavedBookmarks(), b"", []
    for count in (3, 2, None, None):
        marks, names = Bookmarks(saved), Names.loaded(dump)
        for batch in read_files(logs, bookmarks=marks, names=names):
            names.progress.note_used(taken := marks.take(batch[:count]))
            found += taken["query"].to_list()
        saved, dump = marks.saved(all_taken=not count), names.dump(all_taken=not count)
    assert found == [f"{n}.t.example" for n in range(9)]


def test_names_that_0_2_0_stored_go_on_working(tmp_path):
    # That version wrote this after reading a lease, an answer, a claim and a request to a proxy.
    names = Names.loaded((Path(__file__).parent / "names-0.2.0.json").read_bytes())
    later = [conn(50), conn(51, "C2", OTHER), conn(52, "C3", PROXY), conn(53, "C4", OTHER)]
    later += [dhcp(60, None, "10.0.0.77"), conn(70, "C5", client="10.0.0.77")]
    flows = pl.concat(read_files(write_logs(tmp_path, later), names=names))
    assert flows["server_name"].to_list() == [WWW, "b.example", "c.example", "b.example", WWW]
    assert set(flows["src_device", "host_name"].rows()) == {(CLIENT, "pc")}


def test_a_log_whose_cells_a_spreadsheet_has_quoted():
    log = s.zeek_log(ssl(0, WWW)) + s.zeek_log(conn(0))
    quoted = "".join('"' + line.replace("\t", '"\t"') + '"\n' for line in log.splitlines())
    assert read(quoted).records == read(log).records


def test_two_wrong_times_do_not_spoil_the_names_of_later_flows(tmp_path):
    moves = [dns(100 * n, f"www.site{n}.example", SERVER, uid=f"D{n}") for n in range(10)]
    flows = [conn(2e9, "C"), conn(2e9, "Cc"), *(conn(100 * n + 10, f"C{n}") for n in range(10))]
    (write_logs(tmp_path, moves) / "conn.log").write_text(s.zeek_log(*flows))
    assert without_lookups(read(tmp_path).frame).sort("ts")["domain"][:-2].to_list() == [
        f"site{n}.example" for n in range(10)
    ]
