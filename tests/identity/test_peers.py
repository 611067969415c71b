import ipaddress
import random
import tomllib
from importlib.resources import files

import orjson
import polars as pl
import pytest
from mmdb_writer import MMDBWriter
from netaddr import IPSet

from pipeline.detector.settings import DetectorSettings
from pipeline.errors import RarepathError
from pipeline.identity import peers
from pipeline.identity.domains import domain_of
from pipeline.identity.lists import listed
from pipeline.identity.peers import (
    STANDING_CODES,
    describe_peer,
    owner_of,
    standing_codes,
    standing_of,
)
from pipeline.identity.zones import Zones
from tests.cli.commands import call, refusal
from tests.records.name_logs import conn

CLOUDFLARE = "104.16.1.1"
ADDRESSES = {
    "provider": [
        "20.189.173.9", "20.54.24.231", "2603:1030:7::26",  # Windows' telemetry and updates
        "52.96.0.1", "13.107.42.14", "2603:1026:c03::2",  # Microsoft 365 and Microsoft's own sites
        "142.250.185.78", "2a00:1450:4001:80b::200e", "17.57.146.20", "2620:149:a44::1",
        "23.32.238.1", "2a02:26f0:3500::1",  # Akamai
    ],
    "cloud": [
        "20.189.174.9", "4.200.0.1", "13.107.246.40", "2603:1020:201:10::1",  # Azure
        "34.120.0.1", "2600:1900:4000::1", "3.80.0.1", "2600:1f18::1",  # Google Cloud and EC2
        "172.234.0.1", CLOUDFLARE, "151.101.1.1",  # Linode, Cloudflare and Fastly
    ],
    "scanner": ["162.142.125.7", "71.6.135.131"],
    "unknown": ["203.0.113.7", "2001:db8::1", "10.0.0.1", "no address", None],
}  # fmt: skip
NAMES = {
    "popular": ["www.wikipedia.org", "ctldl.windowsupdate.com", "www.googleapis.com"],
    "rentable": ["a-my.sharepoint.com", "x.duckdns.org", "a.trycloudflare.com", "a.github.io"],
    "unknown": ["www.quiet-moor.net", "google.com.evil.example", "a.ac.uk"],
}


@pytest.mark.parametrize("standing", ADDRESSES)
def test_addresses(standing):
    assert {a: standing_of(None, a) for a in ADDRESSES[standing]} == dict.fromkeys(
        ADDRESSES[standing], standing
    )


@pytest.mark.parametrize("standing", NAMES)
def test_a_name_decides_over_its_address(standing):
    assert {standing_of(domain_of(name), CLOUDFLARE) for name in NAMES[standing]} == {standing}


def test_an_address_that_a_proxy_was_asked_for_counts_as_one():
    assert describe_peer("8.8.8.8", "10.0.0.3") == "in Google's own range"
    assert describe_peer(None, "203.0.113.7") is None


def test_every_list_is_there_and_no_rentable_cloud_passes_for_its_company():
    for entry in tomllib.loads((files("pipeline.identity") / "ranges.toml").read_text())["ranges"]:
        assert all(listed(name) for name in entry.get("lists", ()))
        assert all(map(ipaddress.ip_network, entry.get("networks", ())))
    for cidr in listed("google-gcp") + listed("amazon-aws"):
        network = ipaddress.ip_network(cidr)
        assert "provider" not in {standing_of(None, str(network[end])) for end in (0, -1)}, cidr


def test_the_first_entry_that_holds_an_address_decides_also_at_the_edges_of_networks():
    entries = tomllib.loads((files("pipeline.identity") / "ranges.toml").read_text())["ranges"]
    networks = [
        (ipaddress.ip_network(cidr, strict=False), entry["standing"])
        for entry in entries
        for cidrs in (*map(listed, entry.get("lists", ())), entry.get("networks", ()))
        for cidr in cidrs
    ]
    some = [network for network, _ in random.Random(0).sample(networks, 60)]
    edges = [address for each in some for address in (each[0] - 1, each[0], each[-1], each[-1] + 1)]
    expected = [next((s for each, s in networks if edge in each), "unknown") for edge in edges]
    codes = standing_codes(pl.Series([*map(str, edges), "0.0.0.0", "wikipedia.org", None]))
    assert codes.tolist() == [
        *map(STANDING_CODES.get, [*expected, "unknown", "popular", "unknown"])
    ]


@pytest.fixture
def mmdb(tmp_path, monkeypatch):
    monkeypatch.setenv("RAREPATH_MMDB", str(path := tmp_path / "owners.mmdb"))
    peers.owners.cache_clear()
    yield path
    peers.owners.cache_clear()


def test_owners_come_from_the_users_file(mmdb):
    writer = MMDBWriter()
    as_maxmind = {"autonomous_system_organization": "Example", "autonomous_system_number": 64500}
    writer.insert_network(IPSet(["203.0.113.0/24"]), as_maxmind)
    writer.insert_network(IPSet(["192.0.2.0/24"]), {"name": "Other", "asn": "AS64501"})
    writer.to_db_file(str(mmdb))
    found = map(owner_of, ["203.0.113.7", "192.0.2.1", "198.51.100.1", "2001:db8::1", "a.example"])
    assert [*found] == ["Example (AS64500)", "Other (AS64501)", None, None, None]


@pytest.mark.parametrize("content", [b"", b"no database"])
def test_a_wrong_file_of_owners_is_refused_before_any_work(mmdb, content):
    mmdb.write_bytes(content)
    (log := mmdb.with_name("conn.json")).write_bytes(orjson.dumps(conn(0)))
    assert "cannot read the setting mmdb" in refusal("hunt", log)


def test_an_address_is_in_the_zone_of_its_narrowest_network():
    chance = random.Random(0)
    cidrs = {f"10.{chance.randrange(4)}.0.0/{chance.randrange(8, 18)}" for _ in range(12)}
    networks = sorted(
        {ipaddress.ip_network(c, strict=False) for c in cidrs}
        | {ipaddress.ip_network("fd00::/64")},
        key=str,
    )
    given = [{"name": f"z{n}", "networks": [str(net) for net in networks[n::3]]} for n in range(3)]
    addresses = [f"10.{n // 2}.{n % 2 * 200}.1" for n in range(12)] + ["fd00::1", "192.0.2.1"]

    def zone_of(address):
        holders = [net for net in networks if ipaddress.ip_address(address) in net]
        narrowest = max(holders, key=lambda net: net.prefixlen, default=None)
        return narrowest and f"z{networks.index(narrowest) % 3}"

    found = Zones(DetectorSettings(zones=given).zones).names_of(pl.Series([*addresses, None]))
    assert found.to_list() == [*map(zone_of, addresses), None]


@pytest.mark.parametrize(
    ("second", "said"),
    [
        ('name = "b"\nnetworks = ["10.0.0.1/24"]', "10.0.0.0/24 is in two zones"),
        ('name = "a"\nnetworks = ["10.0.1.0/24"]', "two zones are called a"),
        ('name = "b"\nnetworks = ["servers"]', "zones.1.networks"),
    ],
)
def test_wrong_zones_are_refused(second, said, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    zones = ('name = "a"\nnetworks = ["10.0.0.0/24"]', second)
    (tmp_path / "rarepath.toml").write_text("".join(f"[[detector.zones]]\n{z}\n" for z in zones))
    with pytest.raises(RarepathError, match=said):
        DetectorSettings.load()


@pytest.mark.parametrize(("other_server", "warned"), [("192.0.2.1", False), ("192.0.2.2", True)])
def test_sensors_at_sites_with_the_same_addresses_are_noticed(other_server, warned, tmp_path):
    records = [
        conn(n, f"C{n}", server, client=f"10.0.0.{n % 3}", _system_name=sensor)
        for n in range(60)
        for sensor, server in (("oslo", "192.0.2.1"), ("rome", other_server))
    ]
    (tmp_path / "conn.json").write_bytes(b"\n".join(map(orjson.dumps, records)))
    assert ("the sensors oslo and rome" in call("read", tmp_path).stderr) == warned
