"""The signals that count and sum, each against a sum over all earlier records."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from pipeline.durations import DAY, HOUR, MINUTE
from tests.flows import flows, lookups
from tests.relations.contacts import CLIENT, NOW, baseline, contacts, hosts
from tests.signals.measuring import faded, faded_distinct, measured, observed

FAILED = {"conn_state": "S0", "dst_bytes": 0, "dst_packets": 0}
INSIDE = {"direction": "internal"}
FILES = "10.0.0.9"
CLOSE = {"rtol": 1e-4, "atol": 1e-3}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def times_within(rng, seconds, count=60):
    return NOW + np.sort(rng.uniform(0, seconds, count))


def test_pace_counts_the_connections_of_each_host_to_each_service(rng):
    times, (clients, ports) = times_within(rng, HOUR), rng.integers(2, size=(2, 60))
    records = flows(60, ts=times, src_ip=np.take(hosts(2), clients), dst_port=80 + ports)
    expected = faded(times, 1, 10 * MINUTE, groups=2 * clients + ports)
    assert_allclose(measured(records)["pace"], expected, **CLOSE)


def test_what_a_port_receives_from_outside_is_one_pace_whoever_sends_it(rng):
    times = times_within(rng, HOUR)
    records = flows(60, ts=times, src_ip=hosts(60, "198.18.0"), dst_ip=FILES)
    assert_allclose(measured(records)["pace"], faded(times, 1, 10 * MINUTE), **CLOSE)


def test_logins_count_the_short_answered_connections_to_a_service_with_a_password(rng):
    times, got_in = times_within(rng, 9 * HOUR), rng.random(60) < 0.3
    records = flows(60, ts=times, dst_port=22, dst_bytes=np.where(got_in, 10**6, 3000))
    expected = faded(times, ~got_in, 4 * HOUR) * ~got_in
    assert_allclose(measured(records)["logins"], expected, **CLOSE)
    assert measured(flows(60, ts=times, dst_port=443))["logins"].max() == 0
    assert measured(flows(60, ts=times, dst_port=22, **FAILED))["logins"].max() == 0


def test_bytes_are_summed_for_each_peer_over_all_ports(rng):
    times, peers = times_within(rng, 3 * DAY), rng.choice(hosts(2, "192.0.2"), 60)
    sent, ports = rng.integers(10**6, 10**8, 60), rng.integers(30_000, 40_000, 60)
    sizes = {"src_bytes": sent, "dst_bytes": 100}
    found = measured(flows(60, ts=times, dst_ip=peers, dst_port=ports, **sizes))
    assert_allclose(found["sent"], faded(times, sent, DAY, peers), **CLOSE)
    assert_allclose(found["received"], faded(times, 100, DAY, peers), **CLOSE)
    assert_allclose(found["uploaded"], found["sent"], rtol=1e-3)


@pytest.mark.parametrize(
    ("columns", "least", "most"),
    [
        ({"dst_bytes": 50 * 10**6}, 0, 0.001),
        ({"dst_bytes": 10**6}, 0.01, 0.1),
        ({"dst_bytes": 10**6 // 3}, 0.25, 0.5),
        ({"dst_bytes": 10**6, "proto": "icmp", "src_port": 8, "dst_port": 0}, 0.99, 1),
    ],
    ids=["a download", "a video call", "a third comes back", "an echo"],
)
def test_the_share_of_sent_bytes_that_counts_as_an_upload(columns, least, most):
    assert least <= measured(flows(1, src_bytes=10**6, **columns))["uploaded"][0] / 10**6 <= most


@pytest.mark.parametrize("names", [{}, {"domain": "example.com", "server_name": "example.com"}])
def test_a_download_from_another_address_of_a_name_hides_no_large_upload(names):
    sizes = {"src_bytes": [2000, 600_000_000], "dst_bytes": [200_000_000, 5000]}
    records = flows(2, ts=[NOW, NOW + 600], dst_ip=hosts(2, "192.0.2"), **sizes, **names)
    assert_allclose(measured(records)["uploaded"], [0, 6e8], **CLOSE)


def test_a_small_request_after_a_theft_is_no_part_of_it():
    found = measured(flows(2, ts=[NOW, NOW + 60], src_bytes=[10**9, 700]))
    assert found["adds_upload"].to_list() == [True, False]


def test_time_is_held_once_however_many_connections_overlap():
    def held(count, **columns):
        return measured(flows(count, **columns))["held"][-1]

    one = held(1, duration=10 * HOUR)
    assert 8 * HOUR < one <= 10 * HOUR
    assert held(5, duration=10 * HOUR) == pytest.approx(one)
    assert held(10, ts=NOW + HOUR * np.arange(10), duration=HOUR) > 3 * HOUR
    assert held(3600, ts=NOW + 10 * np.arange(3600), duration=10.0) < 5 * MINUTE
    assert held(1, duration=10 * HOUR, **FAILED) == 0


@pytest.mark.parametrize("net", ["192.0.2", "10.0.9"], ids=["outside", "inside"])
def test_fan_out_counts_each_failed_service_once_however_often_it_is_tried(rng, net):
    times = times_within(rng, 9 * HOUR, 200)
    peers, ports = rng.choice(hosts(8, net), 200), rng.choice([22, 80, 445], 200)
    records = flows(200, ts=times, dst_ip=peers, dst_port=ports, **FAILED)
    expected = faded_distinct(times, [*zip(peers, ports, strict=True)], 4 * HOUR)
    assert_allclose(measured(records)["fan_out"], expected, **CLOSE)


def test_answers_icmp_errors_and_allowed_probes_are_no_fan_out():
    errors = flows(50, proto="icmp", src_port=3, dst_port=range(50), dst_bytes=0)
    probes = flows(50, dst_port=range(50), **FAILED)
    assert measured(errors)["fan_out"].max() == 0
    assert measured(flows(50, dst_port=range(50)))["fan_out"].max() == 0
    assert measured(probes, allow=lambda rows: np.ones(len(rows), bool))["fan_out"].max() == 0


def test_failures_at_services_that_used_to_answer_are_lost_and_no_fan_out(rng):
    times, peers = times_within(rng, 3 * HOUR), hosts(60, "192.0.2")
    known = baseline(contacts(60, server=peers))
    found = measured(flows(60, ts=times, dst_ip=peers, **FAILED), known)
    assert_allclose(found["lost"], faded(times, 1, HOUR), **CLOSE)
    assert found["fan_out"].max() == found["reached"].max() == 0
    found = measured(flows(60, ts=times, dst_ip=peers), known)
    assert_allclose(found["reached"], faded(times, 1, HOUR), **CLOSE)


def test_spraying_counts_the_outsiders_that_tried_a_login(rng):
    times, sources = times_within(rng, 9 * HOUR), rng.choice(hosts(30, "198.18.0"), 60)
    tries = flows(60, ts=times, src_ip=sources, dst_ip=FILES, dst_port=22)
    assert_allclose(measured(tries)["fan_out"], faded_distinct(times, sources, 4 * HOUR), **CLOSE)
    for harmless in ({"dst_port": pl.lit(443, pl.Int32)}, {"dst_bytes": pl.lit(10**6, pl.Int64)}):
        assert measured(tries.with_columns(**harmless))["fan_out"].max() == 0


def test_visits_count_each_new_inside_peer_once_on_however_many_ports(rng):
    times, peers = times_within(rng, 9 * HOUR), rng.choice(hosts(20), 60)
    visits = flows(60, ts=times, dst_ip=peers, dst_port=rng.choice([22, 80, 445], 60))
    assert_allclose(measured(visits)["visited"], faded_distinct(times, peers, 4 * HOUR), **CLOSE)


def test_what_is_known_shared_or_outside_is_hardly_a_visit():
    own = baseline(contacts(20, server=hosts(20), port=22, **INSIDE))
    shared = baseline(contacts(20, client=hosts(20), server=FILES, port=445, **INSIDE))
    assert measured(flows(20, dst_ip=hosts(20), dst_port=22), own)["visited"].max() == 0
    assert measured(flows(1, dst_ip=FILES, dst_port=445), shared)["visited"].max() < 0.1
    assert measured(flows(50, dst_ip=hosts(50, "192.0.2")))["visited"].max() == 0


def test_only_exchanges_on_ports_of_no_service_count_towards_peer_to_peer(rng):
    times, peers = times_within(rng, 9 * HOUR), hosts(60, "198.18.0")
    swaps = flows(60, ts=times, dst_ip=peers, dst_port=rng.integers(30_000, 40_000, 60))
    assert_allclose(measured(swaps)["exchanged"], faded(times, 1, 4 * HOUR), **CLOSE)
    assert measured(flows(60, ts=times, dst_ip=peers))["exchanged"].max() == 0


def test_names_and_their_text_count_once_however_often_they_are_asked(rng):
    times = times_within(rng, 2 * DAY)
    names = [f"{number:019}.t.example" for number in rng.integers(25, size=60)]
    found, expected = measured(lookups(names, ts=times)), faded_distinct(times, names, DAY)
    assert_allclose(found["names"], expected, **CLOSE)
    assert_allclose(found["name_bytes"], 20 * np.array(expected), **CLOSE)


def test_the_many_names_of_a_cloud_hold_no_text_if_the_host_connects_to_them():
    names, times = [f"{n:030}.cloud.example" for n in range(100)], NOW + 10.0 * np.arange(100)
    asked = lookups(names, ts=times)
    visits = flows(100, ts=times + 0.1, server_name=names, domain="cloud.example")
    assert measured(pl.concat([asked, visits]).sort("ts"))["name_bytes"].max() < 40
    assert measured(asked)["name_bytes"].max() > 3000


def test_the_address_in_a_block_list_lookup_is_no_text():
    names = [f"{n}.2.0.192.list.example" for n in range(200)]
    assert measured(lookups(names, ts=NOW + np.arange(200)))["name_bytes"].max() == 0


def test_a_tunnel_over_several_domains_is_summed_over_them():
    names = [f"{n:029}.t{n % 6}.example" for n in range(300)]
    last = measured(lookups(names, ts=NOW + np.arange(300))).row(-1, named=True)
    assert last["name_bytes"] + last["name_bytes_elsewhere"] == pytest.approx(300 * 30, rel=0.05)


def test_unresolved_counts_each_domain_that_does_not_exist_once(rng):
    times, names = times_within(rng, 9 * HOUR), [f"d{n}.example" for n in rng.integers(25, size=60)]
    found = measured(lookups(names, ts=times, nxdomain=True))
    assert_allclose(found["unresolved"], faded_distinct(times, names, 4 * HOUR), **CLOSE)
    assert measured(lookups(names, ts=times))["unresolved"].max() == 0


def test_a_search_suffix_is_no_tunnel():
    sites = [f"www.a-long-name-of-site-{n}.test" for n in range(200)]
    names = [name for site in sites for name in (f"{site}.corp.example", site)]
    found = measured(lookups(names, ts=NOW + np.arange(400), nxdomain=[True, False] * 200))
    assert found["name_bytes"].max() < 40
    assert found["unresolved"].max() <= 1


def test_the_unnamed_share_is_of_the_peers_that_the_host_has_met():
    domains = [f"site{n}.example" if n % 4 else None for n in range(200)]
    records = flows(200, src_ip=CLIENT, dst_ip=hosts(200, "192.0.2"), domain=domains)
    assert measured(records)["unnamed_share"][-1] == pytest.approx(0.25, abs=0.01)


@pytest.mark.parametrize("stray", [4e9, 0.0, NOW - 5 * HOUR])
def test_a_stray_timestamp_does_not_stop_the_clock_by_which_sums_fade(stray):
    times = NOW + np.arange(20.0)
    times[5] = stray
    assert observed(flows(20, ts=times)).clock[9:].tolist() == (times[9:] + 1).tolist()
