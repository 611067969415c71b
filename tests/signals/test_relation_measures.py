"""The signals that ask who talks to whom, each against a plain calculation."""

import math

import numpy as np
import polars as pl
import pytest
from pipeline.detector.policy.verdicts import SUSPECT

from pipeline.detector.embedded import Detector
from pipeline.signals import hop, long_lived, role, spraying, spread, volume
from tests.flows import flows
from tests.relations.contacts import CLIENT, DAY, NOW, SERVER, contacts, hosts, knowing

HOUR = 3600.0
FILES, DESK = "10.0.0.9", "10.0.1.1"  # a server that all use, and a workstation
EVERYONE = [CLIENT, *hosts(20)]
INSIDE = {"direction": "internal"}
NETWORK = contacts(21, client=EVERYONE, server=FILES, port=445, connections=990, **INSIDE)


@pytest.fixture(scope="module")
def score(office_model):
    """Scores records, in a network where all use the file server and some do more."""

    def scored(records, *more):
        (part,) = Detector(knowing(office_model, NETWORK, *more), frozen=True).process(records)
        return part.records

    return scored


def faded(times, seconds):
    return np.tril(np.exp(-np.subtract.outer(times, times).clip(0) / seconds)).sum(axis=1)


def beats(count, period, jitter=0.0, seed=0):
    return NOW + np.cumsum(
        period * np.random.default_rng(seed).uniform(1 - jitter, 1 + jitter, count)
    )


def test_an_upload_is_the_sum_of_a_days_pieces_to_one_peer(score):
    rng = np.random.default_rng(0)
    sent, peers = rng.integers(20_000, 900_000, 60), rng.choice(hosts(2, "192.0.2"), 60)
    times = NOW + np.arange(60) * 0.9 * HOUR
    expected, totals, began = [], {}, {}
    for time, peer, size in zip(times, peers, sent, strict=True):
        if time - began.get(peer, 0) >= DAY:
            began[peer], totals[peer] = time, 0
        totals[peer] += size
        expected.append(totals[peer])
    records = flows(60, ts=times, dst_ip=peers, src_bytes=sent, dst_bytes=100)
    np.testing.assert_allclose(score(records)["uploaded"], expected, rtol=1e-6)


@pytest.mark.parametrize(("sent", "received"), [(volume.PIECE / 2, 0), (5e6, 5e6)])
def test_requests_and_even_exchanges_are_no_upload(score, sent, received):
    records = flows(500, ts=beats(500, 10), src_bytes=int(sent), dst_bytes=int(received))
    assert score(records)["uploaded"].max() == 0


@pytest.mark.parametrize("names", [{}, {"domain": "example.com", "server_name": "example.com"}])
def test_a_download_from_another_address_of_a_name_hides_no_large_upload(score, names):
    sizes = {"src_bytes": [2000, 600_000_000], "dst_bytes": [200_000_000, 5000]}
    records = flows(2, ts=[NOW, NOW + 600], dst_ip=hosts(2, "192.0.2"), **sizes, **names)
    assert score(records)["uploaded"].to_list() == [0, 6e8]


def test_an_upload_is_judged_by_what_its_own_relation_has_sent(score):
    upload = flows(1, src_bytes=200_000_000)
    assert score(upload)["evidence_volume"][0] > 1
    assert score(upload, contacts(uploaded=1e8))["evidence_volume"][0] < 1
    assert score(upload, contacts(client=DESK, uploaded=1e9))["evidence_volume"][0] > 1
    assert score(upload, contacts(server="192.0.2.8", uploaded=1e9))["evidence_volume"][0] > 1


def test_a_connection_is_long_unless_its_peer_is_known_for_that(score):
    def evidence(seconds, *more, **columns):
        return score(flows(1, duration=seconds, **columns), *more)["evidence_long_lived"][0]

    assert evidence(long_lived.LEAST) == pytest.approx(1)
    assert evidence(long_lived.LEAST * long_lived.DOUBLED_AT) == pytest.approx(2)
    assert evidence(DAY, contacts(lasted=3 * HOUR)) == 0
    assert evidence(DAY, contacts(5, client=hosts(5), lasted=3 * HOUR)) == 0
    assert evidence(DAY, contacts(client=DESK, lasted=DAY)) > 1
    assert evidence(DAY, conn_state="S0", dst_bytes=0) == 0


def test_spread_is_a_fading_count_of_new_inside_services(score):
    times = NOW + np.sort(np.random.default_rng(0).uniform(0, 9 * HOUR, 20))
    visits = score(flows(20, ts=times, dst_ip=hosts(20), dst_port=22))
    np.testing.assert_allclose(visits["spread"], faded(times, spread.FADING_SECONDS), rtol=1e-5)
    assert visits["evidence_spread"][0] < 1 < visits["evidence_spread"].max()


def test_what_is_known_shared_or_outside_is_no_spread(score):
    own = contacts(20, server=hosts(20), port=22, **INSIDE)
    assert score(flows(20, dst_ip=hosts(20), dst_port=22), own)["spread"].max() == 0
    assert score(flows(1, src_ip="10.0.3.3", dst_ip=FILES, dst_port=445))["spread"].max() == 0
    assert score(flows(50, dst_ip=hosts(50, "192.0.2")))["spread"].max() == 0
    again = flows(50, ts=beats(50, 5), dst_ip=DESK, dst_port=22)
    assert score(again)["spread"].max() == pytest.approx(1)


def test_spraying_is_a_fading_count_of_the_sources_that_failed_to_log_in(score):
    times = NOW + np.sort(np.random.default_rng(0).uniform(0, 3 * HOUR, 40))
    tries = flows(40, ts=times, src_ip=hosts(40, "198.18.0"), dst_ip=FILES, dst_port=22)
    expected = faded(times, spraying.FADING_SECONDS)
    np.testing.assert_allclose(score(tries)["spraying"], expected, rtol=1e-5)
    for harmless in ({"dst_port": pl.lit(443, pl.Int32)}, {"dst_bytes": pl.lit(10**6, pl.Int64)}):
        assert score(tries.with_columns(**harmless))["spraying"].max() == 0


def test_a_hop_is_as_surprising_as_its_source_its_peer_and_its_service_together(score):
    def surprise(*more, **columns):
        return score(flows(1, **{"dst_ip": DESK, "dst_port": 3389} | columns), *more)["hop"][0]

    worst = math.log(hop.POPULAR) + hop.TO_A_WORKSTATION + hop.BY_ADMINISTRATION
    assert surprise() == pytest.approx(hop.SURPRISING_SOURCE + worst)
    # An administrator, who has 19 peers of its own in about 1,000 connections.
    rounds = contacts(19, server=hosts(19, "10.0.2"), port=3389, **INSIDE)
    chance = (1 + 19) / (990 + 19 + hop.PRIOR_CONNECTIONS)
    assert surprise(rounds) == pytest.approx(worst - math.log(chance))
    helper = contacts(client="10.0.1.2", server=DESK, port=3389, **INSIDE)
    assert surprise(helper) == pytest.approx(surprise() - math.log(2))
    assert 0 < surprise(dst_port=80) < hop.LEAST < surprise()


def test_a_known_shared_failed_or_outside_connection_is_no_hop(score):
    known = contacts(server=DESK, port=3389, **INSIDE)
    assert score(flows(1, dst_ip=DESK, dst_port=3389), known)["hop"][0] == 0
    assert score(flows(1, src_ip="10.0.3.3", dst_ip=FILES, dst_port=445))["hop"][0] == 0
    assert score(flows(1, dst_ip=DESK, dst_port=3389, conn_state="REJ"))["hop"][0] == 0
    assert score(flows(1, dst_port=3389))["hop"][0] == 0


def test_a_role_is_left_as_rarely_as_the_host_has_gained_outside_peers(score):
    def surprise(peers, *more):
        usual = contacts(peers, client=FILES, server=hosts(peers, "198.18.0"), connections=50)
        return score(flows(1, src_ip=FILES), usual, *more)["role"][0]

    record = 2 * 50 + role.CONNECTIONS_A_CLIENT * len(EVERYONE)
    assert surprise(2) == pytest.approx(math.log((1 + record) / 3))
    assert surprise(role.FEW_PEERS + 1) == 0
    assert surprise(2, contacts(4, client=FILES, server=hosts(4, "198.18.1"))) == 0
    assert surprise(2, contacts(client=FILES, port=80)) == 0
    assert surprise(2, contacts(5, client=hosts(5))) == 0


@pytest.mark.parametrize("period", [0.5, 7, 60, 900, 4 * HOUR])
@pytest.mark.parametrize("jitter", [0, 0.5])
def test_a_beacon_of_any_period_is_found_and_its_period_is_right(score, period, jitter):
    count = int(max(40, 2 * HOUR / period))
    last = score(flows(count, ts=beats(count, period, jitter), duration=0.1)).row(-1, named=True)
    assert last["evidence_rhythm"] > 1
    assert last["period"] == pytest.approx(period, rel=0.2 if jitter else 0.01)


@pytest.mark.parametrize("seed", range(3))
def test_a_persons_visits_are_never_suspect_for_their_rhythm(score, seed):
    rng = np.random.default_rng(seed)
    sent, received = rng.lognormal([[7], [10]], 1, (2, 500)).astype(int)
    times = NOW + np.cumsum(rng.lognormal(5, 1.5, 500))
    visits = flows(500, ts=times, src_bytes=sent, dst_bytes=received)
    assert score(visits)["evidence_rhythm"].max() < SUSPECT


def test_a_beacon_that_rotates_its_addresses_is_one_episode(score):
    peers = np.random.default_rng(0).choice(hosts(30, "192.0.2"), 60)
    scored = score(flows(60, ts=beats(60, 300, 0.2), dst_ip=peers))
    beacon = scored.filter(pl.col("evidence_rhythm") > 1)
    assert len(beacon) > 20
    assert beacon["episode"].n_unique() == 1


def test_a_poller_in_the_baseline_hides_no_other_beacon(score):
    def evidence(*more):
        return score(flows(60, ts=beats(60, 300)), *more)["evidence_rhythm"].max()

    polling = {"rhythm": 48, "period": 300}
    assert evidence(contacts(**polling)) == 0
    assert evidence(contacts(5, client=hosts(5), **polling)) == 0
    assert evidence(contacts(client=DESK, server=SERVER, **polling)) > 1
    assert evidence(contacts(server="192.0.2.8", **polling)) > 1
