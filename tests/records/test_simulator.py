import re
from collections import Counter
from ipaddress import ip_address, ip_network
from itertools import islice, pairwise

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.stats import ks_2samp

from pipeline.errors import RarepathError
from pipeline.records.schema import BENIGN, FLOW_SCHEMA
from pipeline.records.simulator import (
    ATTACKS,
    DAY,
    HOUR,
    KINDS,
    NEW_APP,
    NEW_APP_PORT,
    Attack,
    Office,
    simulate,
    spread,
)

OFFICE = Office(days=14)
PLAN = {attack.kind: attack for attack in spread(OFFICE, 7 * DAY, 12 * DAY)}
END = pl.col("ts") + pl.col("duration").fill_null(0)
ELAPSED = pl.col("ts") - OFFICE.start
WORKSTATION = pl.col("src_ip").is_in([OFFICE.address(host) for host in range(OFFICE.hosts)])


def run(office, attacks=()):
    return pl.concat(simulate(office, attacks))


@pytest.fixture(scope="module")
def benign():
    return run(OFFICE)


@pytest.fixture(scope="module")
def attacked():
    return run(OFFICE, list(PLAN.values()))


@pytest.mark.parametrize(
    "office",
    [Office(1, 9), Office(50, 2.5, seed=-3), Office(900, 1), Office(7, 3, start=1.7e9)],
    ids=str,
)
def test_batches_follow_the_schema_in_order_of_end_time(office):
    batches = list(simulate(office, spread(office, 0, office.days * DAY, KINDS)))
    assert all(batch.schema == FLOW_SCHEMA and batch.height for batch in batches)
    records = pl.concat(batches)
    ends = records.select(END).to_series()
    assert ends.is_sorted()
    assert office.start <= records["ts"].min() and ends.max() < office.end
    assert records["line"].to_list() == list(range(1, records.height + 1))
    assert records["id"].is_unique().all()
    assert records["id"].str.contains(r"^C[0-9A-Za-z]{17}$").all()
    assert set(records["label"]) == {BENIGN, *ATTACKS}
    assert (records["src_ip"] != records["dst_ip"]).all()


def test_attacks_only_add_rows(benign, attacked):
    assert_frame_equal(attacked.filter(label=BENIGN).drop("line"), benign.drop("line"))


def test_an_attack_does_not_depend_on_the_others(attacked):
    alone = run(OFFICE, [PLAN["beacon"]]).filter(label="beacon")
    assert_frame_equal(alone.drop("line"), attacked.filter(label="beacon").drop("line"))


def test_a_shorter_run_is_a_prefix_even_in_the_middle_of_an_attack(attacked):
    office = Office(days=(PLAN["beacon"].at + HOUR) / DAY)
    assert_frame_equal(run(office, list(PLAN.values())), attacked.filter(office.end > END))


def test_seeds_differ(benign):
    other = run(Office(days=1, seed=1))
    assert not set(other["id"]) & set(benign["id"])
    assert not set(other["ts"]) & set(benign["ts"])


def test_addresses_are_canonical_and_reach_nobody(attacked):
    inside = [ip_network("10.0.0.0/8"), ip_network("fd00::/8")]
    reserved = [ip_network("198.18.0.0/15"), ip_network("2001:db8::/32")]
    for side in ("src", "dst"):
        for text, local in attacked.select(f"{side}_ip", f"{side}_local").unique().iter_rows():
            address = ip_address(text)
            assert str(address) == text
            assert any(address in network for network in (inside if local else reserved))
    ipv6 = attacked["src_ip"].str.contains(":")
    assert (ipv6 == attacked["dst_ip"].str.contains(":")).all()
    assert 0.01 < ipv6.mean() < 0.2


def test_the_week_has_working_hours_nights_and_weekends(benign):
    desks = benign.filter(WORKSTATION).with_columns(
        day=ELAPSED // DAY % 7, hour=ELAPSED % DAY // HOUR
    )
    weekdays = desks.filter(pl.col("day") < 5)
    assert 200 < weekdays.height / 10 / OFFICE.hosts < 300
    assert (desks.height - weekdays.height) / 4 < weekdays.height / 10 / 4
    assert 0 < weekdays.filter(hour=2).height < weekdays.filter(hour=10).height / 10
    by_host = weekdays["src_ip"].value_counts()["count"]
    assert by_host.max() > 2 * by_host.min()
    assert set(desks.filter(dst_port=873)["hour"]) <= {1, 2, 3, 4}


def test_ordinary_traffic_is_not_tidy(benign):
    web = benign.filter(dst_port=443, dst_local=False)
    assert web["dst_bytes"].max() > 1000 * web["dst_bytes"].median()
    visits = web["dst_ip"].value_counts()["count"]
    assert visits.max() > 500 and (visits == 1).sum() > 1000
    assert 0.02 < (benign["conn_state"] != "SF").mean() < 0.1
    assert {"S0", "REJ", "RSTO", "RSTR"} < set(benign["conn_state"])
    assert benign.filter(conn_state="S0")["duration"].is_null().all()


@pytest.mark.parametrize(
    ("kind", "rows", "peers", "ports"),
    [
        ("scan", (1000, 2000), (200, 260), (20, 30)),
        ("flood", (5000, 7000), (1, 1), (1, 1)),
        ("guessing", (200, 400), (1, 1), (1, 1)),
        ("beacon", (160, 200), (1, 1), (1, 1)),
        ("exfiltration", (3, 10), (1, 1), (1, 1)),
        ("order", (24, 72), (5, 5), (5, 5)),
    ],
)
def test_each_attack_has_its_shape_place_and_time(attacked, kind, rows, peers, ports):
    attack, records = PLAN[kind], attacked.filter(label=kind)
    found = records.height, records["dst_ip"].n_unique(), records["dst_port"].n_unique()
    for count, (least, most) in zip(found, (rows, peers, ports), strict=True):
        assert least <= count <= most
    assert set(records["src_ip"]) == {OFFICE.address(attack.host)}
    elapsed = records.select(ELAPSED).to_series()
    assert elapsed.min() == pytest.approx(attack.at, abs=5)
    assert attack.seconds / 2 < elapsed.max() - attack.at < attack.seconds + 120


def test_the_beacon_is_small_and_regular_and_the_exfiltration_large(attacked):
    beacon = attacked.filter(label="beacon", dst_local=False)
    gaps = beacon["ts"].sort().diff()
    assert 0.05 < gaps.std() / gaps.mean() < 0.2
    assert beacon["src_bytes"].max() < 2000
    assert attacked.filter(label="exfiltration", dst_local=False)["src_bytes"].min() > 100e6


def test_the_order_attack_is_made_of_ordinary_connections(benign):
    attack = Attack("order", at=0, host=3, duration=5 * DAY)
    odd = run(Office(days=5), [attack]).filter(label="order")
    for (peer, port), records in odd.group_by("dst_ip", "dst_port"):
        usual = benign.filter(dst_ip=peer, dst_port=port)
        assert OFFICE.address(3) in usual["src_ip"]
        for column in ("duration", "src_bytes", "dst_bytes", "src_packets", "dst_packets"):
            assert ks_2samp(records[column].drop_nulls(), usual[column].drop_nulls()).pvalue > 1e-3


def test_the_order_attack_takes_hops_that_ordinary_traffic_avoids(benign, attacked):
    hosts = benign.filter(WORKSTATION).partition_by("src_ip")
    hops = Counter(hop for host in hosts for hop in pairwise(host["dst_port"]))
    visits = Counter(benign.filter(WORKSTATION)["dst_port"])

    def rare(hop):
        return hops[hop] < 0.005 * visits[hop[0]]

    assert sum(count for hop, count in hops.items() if rare(hop)) < 0.01 * hops.total()
    host = attacked.filter(src_ip=OFFICE.address(PLAN["order"].host))
    into_attack = zip(pairwise(host["dst_port"]), host["label"][1:] == "order", strict=True)
    assert np.mean([rare(hop) for hop, odd in into_attack if odd]) > 0.9


def test_a_new_app_is_benign_and_stays_in_use(benign):
    records = run(OFFICE, [Attack(NEW_APP, at=2 * DAY, host=5)])
    used = records.filter(dst_port=NEW_APP_PORT)
    assert benign.filter(dst_port=NEW_APP_PORT).is_empty()
    assert set(records["label"]) == {BENIGN}
    assert set(used["src_ip"]) == {OFFICE.address(5)}
    daily = Counter(used.select(ELAPSED // DAY).to_series())
    assert min(daily) == 2 and max(daily) >= 10
    assert 24 <= np.median(list(daily.values())) <= 60
    gaps = used["ts"].sort().diff()
    assert gaps.filter(gaps < 2 * HOUR).std() > gaps.filter(gaps < 2 * HOUR).mean()


def test_an_endless_flood_comes_in_bounded_batches():
    flood = Attack("flood", at=0, duration=float("inf"))
    batches = islice(simulate(Office(days=3000), [flood]), 10)
    assert all(10_000 < batch.height < 30_000 for batch in batches)


@pytest.mark.parametrize("seed", range(5))
def test_spread_uses_working_hours_and_different_hosts(seed):
    attacks = spread(Office(hosts=10, seed=seed), 3.5 * DAY, 7 * DAY)
    assert sorted(attack.kind for attack in attacks) == sorted(ATTACKS)
    assert len({attack.host for attack in attacks}) == len(ATTACKS)
    for attack in attacks:
        assert 3.5 * DAY <= attack.at < 5 * DAY and 9 <= attack.at % DAY / HOUR <= 17


def test_spread_makes_do_with_a_weekend():
    attacks = spread(Office(), 5 * DAY, 6 * DAY)
    assert all(a.at >= 5 * DAY and a.at + a.seconds <= 6 * DAY for a in attacks)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: Office(hosts=0), "hosts must be 1 to 50,000"),
        (lambda: Office(days=float("nan")), "days must be above 0"),
        (lambda: Attack("worm", 0), "choose from scan"),
        (lambda: Attack("scan", -1), "must start at 0 or later"),
        (lambda: Attack("scan", 0, duration=0), "last for some time"),
        (lambda: simulate(Office(hosts=3), [Attack("scan", 0, 3)]), "a host from 0 to 2"),
        (lambda: spread(Office(), 5, 5), "cannot place"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(RarepathError, match=re.escape(message)):
        mistake()
