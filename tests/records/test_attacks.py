"""The generator of attacks, on the simulated office and on a small network's own logs."""

import re
from hashlib import sha256
from ipaddress import ip_address, ip_network
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars import col
from polars.testing import assert_frame_equal

from pipeline.detector.tracking.entities import identify
from pipeline.errors import RarepathError
from pipeline.identity.domains import domain_of
from pipeline.records import as_batch
from pipeline.records.schema import BENIGN, END, FLOW_SCHEMA
from pipeline.records.simulator import (
    ATTACKS,
    DAY,
    HOUR,
    NEW_APP,
    QUIET_ATTACKS,
    TECHNIQUES,
    Attack,
    Network,
    NoPlaceError,
    Office,
    conn_log,
    draw,
    network_of,
    simulate,
    simulate_flows,
    spread,
    truth,
    with_attacks,
)
from tests.flows import ORDINARY, flows

BEGIN = ORDINARY["ts"] + HOUR
PCS = [f"192.168.7.{number}" for number in range(21, 27)]
FILES, RESOLVER, PRINTER = "192.168.7.2", "192.168.7.3", "192.168.7.4"
SIZED = [name for name, technique in TECHNIQUES.items() if technique.sizes]


def each_pc(count, **columns):
    times = ORDINARY["ts"] + np.arange(count * len(PCS))
    names = [f"pc{address[-2:]}" for address in PCS] * count
    return flows(len(times), ts=times, src_ip=PCS * count, host_name=names, **columns)


def web(**columns):
    site = {"domain": "news.example", "server_name": "www.news.example", "dst_bytes": 44_000}
    return each_pc(30, **site | columns)


def shop():
    """Six PCs with a file server that copies to its peers, a resolver and a printer."""
    dns = {"dst_ip": RESOLVER, "dst_port": 53, "proto": "udp", "service": "dns"}
    uncounted = dict.fromkeys(("src_bytes", "dst_bytes", "src_packets", "dst_packets"))
    return pl.concat(
        [
            web(),
            each_pc(5, dst_ip=FILES, dst_port=445),
            each_pc(1, dst_ip=PRINTER, dst_port=631),
            each_pc(9, **dns),
            each_pc(9, **dns, **uncounted, lookup=True, query="www.news.example"),
            flows(2, src_ip=FILES, dst_ip=PCS[:2], dst_port=873),
            flows(9, src_ip=RESOLVER, dst_ip=[f"192.0.2.{n}" for n in range(9)], dst_port=53),
        ]
    )


def network(records):
    return Network.of(identify(records, []))


@pytest.fixture(scope="module")
def small():
    return network(shop())


def connections(attack):
    return attack.rows.filter(col("service").ne_missing("dns"))


def test_a_network_gives_its_roles_and_sizes(small):
    assert small.workstations == tuple(PCS)
    assert set(small.servers) == {FILES, RESOLVER, PRINTER}
    assert (small.server(445), small.resolver) == (FILES, RESOLVER)
    assert set(small.quiet_servers) == {FILES, PRINTER}
    assert PRINTER in small.appliances and FILES not in small.appliances
    assert small.popular_site.domain == "news.example" and small.web_bytes == (700, 44_000)


def test_the_roles_that_are_learned_from_the_office_are_those_that_it_was_built_with():
    office = Office(20, 2)
    learned, built = network(pl.concat(simulate(office))), network_of(office)
    assert set(learned.workstations) == set(built.workstations)
    assert learned.resolver == built.resolver and not learned.one_way
    assert all(learned.server(port) == built.server(port) for port in (88, 445, 993, 8080))


@pytest.mark.parametrize("name", SIZED)
def test_a_technique_has_the_size_asked_and_valid_rows_that_reach_nobody(small, name):
    technique, known = TECHNIQUES[name], {*shop()["dst_ip"]}
    loud, faint = (draw(small, name, BEGIN, size=size, seconds=2 * DAY) for size in technique.sizes)
    # Headers and handshakes add to the bytes of the faintest.
    assert 0.6 * technique.sizes[1] <= faint.size <= 2 * technique.sizes[1]
    assert faint.size < loud.size <= 1.5 * technique.sizes[0]
    rows = loud.rows
    assert rows.schema == FLOW_SCHEMA and rows["id"].is_unique().all()
    assert_frame_equal(as_batch(rows), rows)
    assert rows["ts"].min() == pytest.approx(BEGIN, abs=1) and rows.select(END)["ts"].is_sorted()
    assert (rows["src_ip"] != rows["dst_ip"]).all()
    assert set(rows["label"]) == {stage.name for stage in loud.stages}
    ranges = ip_network("192.168.7.0/24"), ip_network("198.18.0.0/15")
    for address in {*rows["src_ip"], *rows["dst_ip"]} - known:
        assert any(ip_address(address) in each for each in ranges)
    assert rows.filter(col("lookup"))["src_bytes"].is_null().all()
    for query, domain in rows.filter("lookup").select("query", "query_domain").head(20).rows():
        assert len(query) <= 253 and max(map(len, query.split("."))) <= 63
        assert domain in (None, domain_of(query))
    theirs = rows.filter(col("src_ip").is_in(PCS))
    assert theirs["host_name"].to_list() == [f"pc{each[-2:]}" for each in theirs["src_ip"]]


def test_the_seed_chooses_the_variant_and_the_size_only_how_much_of_it(small):
    short, long = (draw(small, "jittered-beacon", BEGIN, size=size, seed=4) for size in (10, 60))
    same = ["ts", "src_ip", "dst_ip", "dst_port", "domain"]
    assert_frame_equal(connections(short)[same], connections(long)[same].head(10))
    assert_frame_equal(short.rows, draw(small, "jittered-beacon", BEGIN, size=10, seed=4).rows)
    variants = [connections(draw(small, "steady-beacon", BEGIN, size=3, seed=n)) for n in range(12)]
    firsts = pl.concat(rows.head(1) for rows in variants)
    assert all(firsts[name].n_unique() > 2 for name in ("src_ip", "dst_port", "domain"))
    assert firsts["domain"].has_nulls()


@pytest.mark.parametrize(
    ("name", "gaps", "sizes"),
    [
        ("steady-beacon", (0, 0.02), (0, 0.2)),
        ("jittered-beacon", (0.2, 0.6), (0, 0.2)),
        ("random-beacon", (0.8, 1.2), (0, 0.2)),
        ("padded-beacon", (0.03, 0.35), (0.6, 3)),
    ],
)
def test_beacons_vary_as_their_names_say(small, name, gaps, sizes):
    """The bounds are of the standard deviation over the mean."""
    calls = connections(draw(small, name, BEGIN, size=300, seconds=DAY)).sort("ts")
    received = calls.filter(col("dst_bytes") > 0)["dst_bytes"]
    for values, (least, most) in ((calls["ts"].diff(), gaps), (received, sizes)):
        assert least <= values.std() / values.mean() <= most


def test_attacks_borrow_what_the_network_has(small):
    def rows(name):
        return connections(draw(small, name, BEGIN))

    assert set(rows("hidden-beacon")["server_name"]) == {"www.news.example"}
    assert 30_000 < rows("padded-beacon")["dst_bytes"].median() < 60_000
    assert rows("rotating-beacon")["dst_ip"].n_unique() == 5
    assert set(rows("server-calls-out")["src_ip"]) <= {FILES, PRINTER}
    read, encrypted = rows("collection"), rows("encryption")
    assert {*read["dst_ip"], *encrypted["dst_ip"]} == {FILES}
    assert read["src_bytes"].sum() < read["dst_bytes"].sum() / 100
    assert encrypted["src_bytes"].sum() > encrypted["dst_bytes"].sum() / 2
    hops = rows("chain").sort("ts").select("src_ip", "dst_ip").unique(maintain_order=True)
    assert hops["src_ip"][1:].to_list() == hops["dst_ip"][:-1].to_list()


@pytest.mark.parametrize(
    ("name", "names", "domains", "missing", "by_resolver"),
    [
        ("dns-beacon", 1, 1, 0, True),
        ("dns-tunnel", 200, 1, 0, True),
        ("spread-dns-tunnel", 200, 6, 0, True),
        ("direct-dns-tunnel", 200, 0, 0, False),
        ("generated-domains", 200, 200, 0.99, True),
    ],
)
def test_each_lookup_is_a_row_beside_its_datagrams(
    small, name, names, domains, missing, by_resolver
):
    rows = draw(small, name, BEGIN, size=200, seconds=DAY).rows
    lookups = rows.filter("lookup")
    assert len(lookups) == len(rows) - len(lookups) == 200
    assert lookups["query"].n_unique() == names
    assert lookups["query_domain"].drop_nulls().n_unique() == domains
    assert lookups["nxdomain"].mean() == pytest.approx(missing, abs=0.03)
    assert (set(rows["dst_ip"]) == {RESOLVER}) == by_resolver


def test_a_sensor_shows_no_more_of_an_attack_than_it_shows_of_anything():
    bare = (
        shop()
        .filter(~col("lookup"))
        .with_columns(
            pl.lit(None, pl.String).alias(name) for name in ("domain", "server_name", "service")
        )
    )
    for seed in range(4):
        rows = pl.concat(
            draw(network(bare), n, BEGIN, seed=seed).rows for n in ("upload", "dns-beacon")
        )
        assert rows.select(col("domain", "query", "service").is_null().all()).row(0) == (True,) * 3
    exporter = network(pl.concat(simulate_flows(Office(5, 1))))
    shell = draw(exporter, "long-connection", BEGIN, size=HOUR).rows
    assert set(shell["sensor"]) == {"goflow2"} and shell["dst_bytes"].is_null().all()
    assert shell["duration"].max() <= 60 and shell["src_ip"].n_unique() == 2


def test_where_the_web_is_behind_a_proxy_so_is_the_attacker():
    behind = network(web(dst_ip="192.168.7.9", dst_port=3128, proxied=True))
    rows = identify(draw(behind, "upload", BEGIN).rows, [])
    assert rows.select("dst_ip", "dst_port", "direction").rows() == [
        ("192.168.7.9", 3128, "outbound")
    ]
    assert rows["peer"].to_list() == rows["domain"].to_list() != ["news.example"]


@pytest.mark.parametrize(
    ("records", "name", "lack"),
    [
        (web(), "scan", "no traffic inside"),
        (web(), "collection", "no server inside"),
        (web(), "dns-tunnel", "no DNS traffic"),
        (web().filter(src_ip=PCS[0]), "chain", "3 hosts or more"),
        (each_pc(30, dst_ip=FILES, dst_port=445), "upload", "no traffic with the outside"),
    ],
)
def test_an_attack_that_has_no_place_says_what_is_lacking(records, name, lack):
    with pytest.raises(NoPlaceError, match=lack):
        draw(network(records), name, BEGIN)


def test_mistakes_are_named(small):
    with pytest.raises(RarepathError, match="choose from new-service"):
        draw(small, "worm", BEGIN)
    with pytest.raises(RarepathError, match="must be above 0"):
        draw(small, "upload", BEGIN, size=0)
    with pytest.raises(RarepathError, match="--home-net"):
        network(web().with_columns(src_ip=pl.lit("192.0.2.200")))


def test_adding_attacks_keeps_every_record(small):
    records, attack = shop().sort(END, maintain_order=True), draw(small, "scan", ORDINARY["ts"])
    mixed = with_attacks(records, [attack])
    assert mixed.select(END)["ts"].is_sorted() and len(mixed) == len(records) + len(attack.rows)
    assert_frame_equal(mixed.filter(col("label").is_null()), records)


def test_the_office_takes_every_technique_and_its_conn_log_has_no_lookups():
    office = Office(6, 1.5)
    attacks = spread(office, 0, DAY, list(TECHNIQUES))
    records = pl.concat(simulate(office, attacks))
    stages = {stage.name for attack in attacks for stage in truth(office, attack)}
    assert set(records["label"]) == {BENIGN, *stages} and records.select(END)["ts"].is_sorted()
    lines = [line for line in "".join(conn_log([records])).splitlines() if line[0] != "#"]
    assert len(lines) == len(records) - records["lookup"].sum() < len(records)


def test_an_intrusion_tells_its_stages_in_order():
    office, attack = Office(6, 1), Attack("intrusion", 8 * HOUR, size=50e6)
    rows = pl.concat(simulate(office, [attack])).filter(col("label") != BENIGN).sort("ts")
    firsts, stages = rows.unique("label", keep="first", maintain_order=True), truth(office, attack)
    assert firsts.select("label", "src_ip").rows() == [(s.name, s.hosts[0]) for s in stages]
    first, second = stages[2].hosts
    assert firsts["src_ip"].to_list() == [first, first, first, second, second]
    assert 35e6 < rows.filter(label="slow-upload")["src_bytes"].sum() < 70e6


def test_a_seed_gives_the_log_that_it_gave_in_version_0_2():
    office = Office(4, 1.5, seed=1)
    attacks = spread(office, 0, DAY, (*ATTACKS, *QUIET_ATTACKS, NEW_APP))
    log = "".join(conn_log(simulate(office, attacks)))
    assert sha256(log.encode()).hexdigest()[:16] == "f0ceaa97fb634262"


def test_the_manual_lists_each_technique_with_its_id_and_kinds():
    page = (Path(__file__).parents[2] / "docs/drill.md").read_text()
    listed = re.findall(r"^\| `([a-z-]+)` \| (T[\d.]+) \|.*\| (.*) \|$", page, re.M)
    assert listed == [
        (name, TECHNIQUES[name].attack_id, ", ".join(f"`{k}`" for k in TECHNIQUES[name].kinds))
        for name in SIZED
    ]
