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
from pipeline.records import Tally, read_files
from pipeline.records.schema import BENIGN, FLOW_SCHEMA
from pipeline.records.simulator import (
    ATTACKS,
    CAMPAIGN,
    CHANGES,
    DAY,
    HOUR,
    NEW_APP,
    NEW_APP_PORT,
    QUIET_ATTACKS,
    Attack,
    Change,
    Office,
    flow_log,
    simulate,
    simulate_flows,
    spread,
    truth,
)

OFFICE = Office(days=14, noise=False)
STAGES = ["foothold", "lateral", "slow-upload"]
PLAN = {attack.kind: attack for attack in spread(OFFICE, 7 * DAY, 12 * DAY)}
END = pl.col("ts") + pl.col("duration").fill_null(0)
ELAPSED = pl.col("ts") - OFFICE.start
WORKSTATION = pl.col("src_ip").is_in([OFFICE.address(host) for host in range(OFFICE.hosts)])


def run(office, attacks=(), changes=()):
    return pl.concat(simulate(office, attacks, changes))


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
    kinds = (*ATTACKS, *QUIET_ATTACKS, NEW_APP)
    batches = list(simulate(office, spread(office, 0, office.days * DAY, kinds)))
    assert all(batch.schema == FLOW_SCHEMA and batch.height for batch in batches)
    records = pl.concat(batches)
    ends = records.select(END).to_series()
    assert ends.is_sorted()
    assert office.start <= records["ts"].min() and ends.max() < office.end
    assert records["line"].to_list() == list(range(1, records.height + 1))
    assert records["id"].is_unique().all()
    assert records["id"].str.contains(r"^C[0-9A-Za-z]{17}$").all()
    assert set(records["label"]) == {BENIGN, *ATTACKS, *QUIET_ATTACKS, *STAGES} - {CAMPAIGN}
    assert (records["src_ip"] != records["dst_ip"]).all()


def test_attacks_only_add_rows(benign, attacked):
    assert_frame_equal(attacked.filter(label=BENIGN).drop("line"), benign.drop("line"))


def test_an_attack_does_not_depend_on_the_others(attacked):
    alone = run(OFFICE, [PLAN["beacon"]]).filter(label="beacon")
    assert_frame_equal(alone.drop("line"), attacked.filter(label="beacon").drop("line"))


def test_a_shorter_run_is_a_prefix_even_in_the_middle_of_an_attack(attacked):
    office = Office(days=(PLAN["beacon"].at + HOUR) / DAY, noise=False)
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


def test_noise_only_adds_chatter_and_reversed_rows(benign):
    noisy = run(Office(days=14, noise=True))
    added = noisy.join(benign, on="id", how="anti")
    assert_frame_equal(
        noisy.join(added, on="id", how="anti", maintain_order="left").drop("line"),
        benign.drop("line"),
    )
    chatter, reversed = added.filter(proto="udp"), added.filter(proto="tcp")
    assert set(chatter["dst_ip"]) == {"239.255.255.250", "224.0.0.251", "ff02::fb", "10.0.1.255"}
    assert set(chatter["conn_state"]) == {"S0"} and chatter["dst_packets"].max() == 0
    assert set(reversed["src_port"]) == {443, 993} and reversed["dst_port"].min() > 30_000
    assert set(reversed["conn_state"]) == {"OTH"} and reversed["service"].is_null().all()
    assert reversed["src_bytes"].median() > reversed["dst_bytes"].median()
    assert 0.01 < len(reversed) / len(benign.filter(service="ssl")) < 0.03


@pytest.mark.parametrize(("hosts", "duration"), [(20, None), (1, None), (20, HOUR)])
def test_a_campaign_does_what_its_truth_says(hosts, duration):
    office, attack = Office(hosts, 1), Attack(CAMPAIGN, 9 * HOUR, duration=duration)
    records = run(office, [attack]).sort("ts")
    foothold, lateral, upload = stages = truth(office, attack)
    assert [stage.label for stage in stages] == STAGES
    assert foothold.begin < lateral.begin < lateral.end < upload.begin < upload.end
    for stage in stages:
        times = records.filter(label=stage.label)["ts"]
        assert times.min() == pytest.approx(stage.begin, abs=1e-3) and times.max() <= stage.end
    hops = records.filter(label="lateral").select("src_ip", "dst_ip").unique(maintain_order=True)
    assert hops.rows() == list(pairwise(lateral.hosts)) and len(set(lateral.hosts)) == 4
    beats, pieces = (records.filter(label=label) for label in ("foothold", "slow-upload"))
    assert set(beats["src_ip"]) == {office.address(0)} == {lateral.hosts[0]}
    assert set(pieces["src_ip"]) == {*upload.hosts} == {lateral.hosts[-1]}
    assert 0.1 < beats["ts"].diff().std() / beats["ts"].diff().mean() < 0.3
    assert pieces["src_bytes"].max() < 20e6 < pieces["src_bytes"].sum()


def test_spraying_a_slow_scan_and_a_long_connection_are_quiet():
    office = Office(5, 1)
    attacks = [Attack(kind, HOUR) for kind in ("spraying", "slow-scan", "long-connection")]
    spraying, scan, long = (run(office, attacks).filter(label=each.kind) for each in attacks)
    tries = spraying["src_ip"].value_counts()["count"]
    assert len(tries) > 300 and tries.max() < 10 and not spraying["src_local"].any()
    assert set(spraying["dst_ip"]) == set(truth(office, attacks[0])[0].hosts)
    assert scan["dst_ip"].n_unique() > 150 and scan["ts"].diff().median() > 60
    assert long["duration"].to_list() == [10 * HOUR] and long["src_bytes"][0] < 100e3


@pytest.mark.parametrize(
    ("kind", "share", "peer", "port"),
    [
        ("new-server", 0.3, "10.0.0.19", 8443),
        ("cloud-app", 0.3, "198.18.0.14", 443),
        ("proxy", 1, "10.0.0.20", 3128),
        ("dns-over-tls", 1, "198.18.0.15", 853),
    ],
)
def test_a_change_reaches_its_share_of_the_hosts_from_its_time_on(benign, kind, share, peer, port):
    records = run(Office(days=5, noise=False), changes=[Change(kind, DAY + 9 * HOUR, share)])
    assert set(records["label"]) == {BENIGN} and records.select(END).to_series().is_sorted()
    before = OFFICE.start + DAY + 9 * HOUR > END
    assert_frame_equal(records.filter(before).drop("id"), benign.filter(before).drop("id"))
    used = records.filter(dst_ip=peer, dst_port=port)
    assert used["src_ip"].n_unique() == share * OFFICE.hosts
    later = records.filter(WORKSTATION, ELAPSED > 2 * DAY)
    assert later.filter(dst_port=53).is_empty() == (kind == "dns-over-tls")
    assert later.filter(dst_port=443).is_empty() == (kind == "proxy")
    if kind == "proxy":
        assert len(records.filter(src_ip=peer)) == len(used)
    if kind == "cloud-app":
        assert used.select(pl.col("ts").diff().over("src_ip"))["ts"].median() == pytest.approx(
            300, abs=1
        )


def test_with_every_attack_and_change_a_longer_run_only_appends():
    attacks = [Attack(kind, 9 * HOUR, host) for host, kind in enumerate(QUIET_ATTACKS)]
    changes = [Change(kind, 10 * HOUR, 0.5) for kind in CHANGES]
    for simulated in (simulate, simulate_flows):
        short, long = (
            pl.concat(simulated(Office(9, days, noise=True), attacks, changes)) for days in (0.6, 2)
        )
        assert_frame_equal(short, long.head(len(short)))


def test_exported_flows_hold_each_connections_packets_in_slices():
    office = Office(8, 2, noise=True)
    attacks = [Attack(kind, 9 * HOUR) for kind in ("scan", "exfiltration", "long-connection")]
    flows, whole = pl.concat(simulate_flows(office, attacks)), run(office, attacks)
    assert flows.schema == FLOW_SCHEMA and flows["duration"].max() <= 60
    ends = ["src_ip", "src_port", "dst_ip", "dst_port"]
    whole = whole.filter(pl.struct(ends).is_unique(), ELAPSED < DAY, pl.col("proto") != "icmp")
    sums = flows.group_by(ends).agg(packets=pl.sum("src_packets"), bytes=pl.sum("src_bytes"))
    for side, order in [("src", ends), ("dst", ends[2:] + ends[:2])]:
        both = whole.join(sums, left_on=order, right_on=ends, how="left").fill_null(0)
        assert (both["packets"] == both[f"{side}_packets"]).all()
        headers = both["bytes"] - both[f"{side}_bytes"]
        assert headers.is_between(28 * both["packets"], 72 * both["packets"]).all()
    tunnel = flows.filter(label="long-connection", dst_port=443)
    assert tunnel["conn_state"].to_list() == ["SA", *["A"] * (len(tunnel) - 2), "FA"]
    assert len(tunnel) in (600, 601)
    assert set(flows.filter(label="scan")["conn_state"]) == {"S", "RA", "SR", "SA"}


def test_the_flow_log_is_in_export_order_and_reads_as_the_frames(tmp_path):
    office, attacks = Office(12, 1, noise=True), [Attack("long-connection", 20 * HOUR)]
    path = tmp_path / "flows.json"
    path.write_text("".join(flow_log(office, attacks)))
    log = pl.read_ndjson(path, infer_schema_length=None)
    assert log["time_received_ns"].is_sorted() and not log["time_flow_end_ns"].is_sorted()
    assert (log["time_received_ns"] - log["time_flow_end_ns"]).is_between(0, 60.001e9).all()
    assert "long-connection" in log["detailedlabel"]  # though it is still open at the end
    read = pl.concat(read_files([path], Tally()))
    frames = pl.concat(simulate_flows(office, attacks))
    assert_frame_equal(read.drop("label"), frames.drop("label"), rel_tol=0, abs_tol=2e-6)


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
        (lambda: Change("vpn", 0), "choose from new-server"),
        (lambda: Change("proxy", 0, share=0), "a share above 0"),
        (lambda: spread(Office(), 5, 5), "cannot place"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(RarepathError, match=re.escape(message)):
        mistake()
