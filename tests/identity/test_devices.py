import random

import numpy as np
import orjson
import polars as pl
import pytest

from pipeline.detector.tracking.entities import identify
from pipeline.identity import entries
from pipeline.identity.devices import Device
from pipeline.identity.names import Names
from pipeline.records import native_lines, parse_messages, read_files
from tests.records import samples as s
from tests.records.name_logs import SERVER, conn, dhcp, dns, write_logs
from tests.records.samples import jsonl, read

HOUR, DAY = 3600, 86_400
A, B, C = "10.0.1.1", "10.0.1.2", "10.0.1.3"
JO, PAT, ROUTER = "00:00:5e:00:53:01", "00:00:5e:00:53:02", "00:00:5e:00:53:fe"
MADE_UP = "02:00:00:00:00:01", "da:00:00:00:00:02"


def lease(at, address, mac, name=None):
    return dhcp(at, name, address, mac)


def sent(at, address, mac=None, server=SERVER, server_mac=ROUTER):
    macs = {"orig_l2_addr": mac, "resp_l2_addr": server_mac if mac else None}
    return conn(at, f"C{at}", server, client=address, **macs)


def hosts(records):
    return identify(read(jsonl(*records)).frame, ())["host"].to_list()


# The records, and the host of each flow.
CASES = {
    "no log tells": ([sent(0, A), sent(9, B)], [A, B]),
    "a host that stays": ([sent(0, A), lease(5, A, JO), sent(9, A), sent(99 * DAY, A)], [A] * 3),
    "a move": ([lease(0, A, JO), sent(1, A), lease(DAY, B, JO), sent(DAY, B)], [A, A]),
    "an heir": ([lease(0, A, JO), sent(59, A), lease(60, A, PAT), sent(60, A)], [A, PAT]),
    "a swap": (
        [lease(0, A, JO), lease(0, B, PAT), lease(DAY, B, JO), lease(DAY, A, PAT),
         sent(3 * DAY, A), sent(3 * DAY + 1, B)],
        [B, A],
    ),
    "a flow that began before its address passed on": (
        [lease(0, A, JO), lease(60, A, PAT), sent(61, A), sent(9, A) | {"duration": 99}],
        [PAT, A],
    ),
    "an address that was left": (
        [lease(0, A, JO), lease(9, B, JO), sent(2 * DAY, A), sent(2 * DAY + 1, B)],
        [f"{A}@unknown", A],
    ),
    "a machine on two networks": (
        [*(lease(n * 9 * HOUR, (A, B)[n % 2], JO) for n in range(6)), sent(2 * DAY, A)],
        [A],
    ),
    "a lease with a wrong time": (
        [lease(0, A, JO), lease(2e9, A, PAT), lease(DAY, B, JO), sent(DAY, A), sent(DAY + 1, B)],
        [A, A],
    ),
    "privacy addresses": (
        [sent(0, A, JO), sent(1, "fd00::1", JO), sent(DAY, "fd00::2", JO),
         sent(DAY, "fd00::3", PAT)],
        [A, A, A, "fd00::3"],
    ),
    "IPv6 before IPv4": (
        [sent(0, "fe80::1", JO), sent(1, "fd00::1", JO), sent(2, A, JO), sent(HOUR, "fd00::1", JO)],
        ["fe80::1", "fd00::1", A, A],
    ),
    "a move that only flows show": (
        [sent(0, A, JO), sent(DAY, B, JO), sent(DAY, A, PAT)],
        [A, A, PAT],
    ),
    "a router before two hosts": (
        [sent(400 * n, (A, B)[n % 2], PAT) for n in range(6)] + [sent(DAY, C, PAT)],
        [A, B] * 3 + [C],
    ),
    "a router before three hosts": (
        [sent(0, A, PAT), sent(1, B, PAT), sent(2, C, PAT), sent(DAY, "fd00::1", PAT)],
        [A, B, C, "fd00::1"],
    ),
    "the router to the outside": (
        [sent(0, A, JO), sent(1, B, ROUTER), sent(DAY, C, ROUTER)],
        [A, B, C],
    ),
    "a router before a lease": ([lease(0, A, JO), sent(9, A, PAT)], [A]),
    "a phone with a new MAC": (
        [lease(0, A, MADE_UP[0], "jos-cell"), lease(DAY, B, MADE_UP[1], "jos-cell"), sent(DAY, B)],
        [A],
    ),
    "phones with the name that all have": (
        [lease(0, A, MADE_UP[0], "Pixel-7"), lease(DAY, B, MADE_UP[1], "Pixel-7"), sent(DAY, B)],
        [B],
    ),
    "two machines of one name": (
        [lease(0, A, JO, "pc"), lease(DAY, B, PAT, "pc"), sent(DAY, B)],
        [B],
    ),
    "two phones of one name": (
        [lease(0, A, MADE_UP[0], "sam"), lease(DAY, B, MADE_UP[1], "sam"),
         lease(DAY + 9, A, MADE_UP[0], "sam"), sent(DAY + 10, A), sent(DAY + 11, B)],
        [A, MADE_UP[1]],
    ),
}  # fmt: skip


@pytest.mark.parametrize(("records", "expected"), CASES.values(), ids=CASES)
def test_whose_flow_it_is(records, expected):
    assert hosts(records) == expected


def test_a_router_of_ipv6_alone_gives_its_hosts_back():
    addresses = [f"fd00::{n}" for n in range(1, 21)]
    flows = [sent(100 * turn + n, a, PAT) for turn in (0, 1) for n, a in enumerate(addresses)]
    assert hosts(flows)[20:] == addresses


def test_both_ends_and_lookups_have_their_devices_and_native_records_keep_them():
    moved = [lease(0, A, JO, "jo"), lease(0, B, PAT), lease(9, B, JO), lease(9, C, PAT)]
    used = [sent(20, C, server=B), sent(30, SERVER, server=B), dns(40, "a.example", client=B)]
    flows = read(jsonl(*moved, *used)).frame
    for rows in (flows, parse_messages(native_lines(flows)).frame):
        assert identify(rows, ())["entity", "peer", "host_mac", "host_name"].rows() == [
            (f"{B} out", A, PAT, None),
            (f"{A} in", SERVER, JO, "jo"),
            (f"{A} out", "10.0.0.10", JO, "jo"),
        ]


def test_a_reply_belongs_to_the_device_of_its_request():
    moved = [lease(-9, A, JO), lease(-5, s.NETFLOW["src_ip"], JO)]
    reply = s.NETFLOW | {"src_ip": SERVER, "src_port": 443}
    reply |= {"dest_ip": s.NETFLOW["src_ip"], "dest_port": 50_000}
    flows = identify(read(jsonl(*moved, s.NETFLOW, reply)).frame, ())
    assert flows["entity", "host_mac"].rows() == [(f"{A} out", JO)] * 2


def test_suricatas_macs_count_unless_a_flow_has_several():
    def flow(*macs):
        return s.SURICATA | {"ether": {"src_macs": macs, "dest_macs": [ROUTER]}}

    assert read(jsonl(flow(JO, PAT), flow(JO.upper()))).frame["host_mac"].to_list() == [None, JO]


def test_an_answer_over_ipv4_names_a_server_over_ipv6():
    records = [sent(0, A, JO), dns(9, "a.example", "2001:db8::7", client=A)]
    flows = read(jsonl(*records, sent(10, "fd00::1", JO, "2001:db8::7"))).frame
    assert flows["domain"][-1] == "a.example"


def test_a_device_is_found_by_address_name_or_mac(tmp_path):
    records = [lease(0, A, JO, "jo-pc"), lease(9, B, JO), lease(20, A, PAT), sent(30, A)]
    list(read_files(write_logs(tmp_path, records), names=(names := Names())))
    devices = Names.loaded(names.dump()).devices
    for text in (B, "JO-PC", JO, "00-00-5E-00-53-01"):
        assert devices.find(text) == Device(A, JO, "jo-pc", [A, B])
    assert devices.find(A) == Device(PAT, PAT, None, [A])
    assert devices.find(C) is None


def reshuffled(seed):
    """Six laptops that draw lots for their addresses each day, and the MAC behind each flow."""
    rng, records, truth = random.Random(seed), [], []
    macs = [f"00:00:5e:00:53:1{n}" for n in range(6)]
    for day in range(4):
        addresses = dict(zip(macs, rng.sample(range(1, 9), 6), strict=True))
        records += [lease(day * DAY, f"10.0.1.{n}", mac) for mac, n in addresses.items()]
        for at in sorted(rng.sample(range(day * DAY + 1, day * DAY + 9000), 20)):
            truth.append(mac := rng.choice(macs))
            address = rng.choice([f"10.0.1.{addresses[mac]}", f"fd00::{day + 1}:{mac[-2:]}"])
            records.append(sent(at, address, mac))
    return records, truth


@pytest.mark.parametrize("seed", range(3))
def test_each_laptop_is_one_host_wherever_batches_are_cut(seed):
    records, truth = reshuffled(seed)
    found = hosts(records)
    assert len(set(zip(found, truth, strict=True))) == len(set(found)) == 6
    names, parts = Names(), []
    for start in range(0, len(records), 13):
        parsed = parse_messages([orjson.dumps(record) for record in records[start : start + 13]])
        leased = [] if parsed.sightings is None else parsed.sightings["message"]
        before = np.searchsorted(parsed.frame["message"], leased)
        parts.append(names.join(parsed.frame, parsed.sightings, before))
        names = Names.loaded(names.dump()) if start % 3 == 0 else names
    assert identify(pl.concat(parts), ())["host"].to_list() == found


def test_forged_leases_fill_no_more_than_the_table(monkeypatch):
    monkeypatch.setattr(entries, "BUCKETS", 4)
    devices = Names().devices
    for n in range(250):
        devices.lease(n, f"10.0.2.{n}", f"00:00:5e:00:00:{n:02x}", None)
    assert len([*devices.entries.starting_with("")]) == 4 * entries.BUCKET_ENTRIES
    assert devices.find("10.0.2.249").mac == "00:00:5e:00:00:f9"
