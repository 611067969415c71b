"""Hunts through traffic made by hand, the simulated office, and real infected captures."""

import json
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest

from pipeline import spool
from pipeline.alerts.allow_list import AllowList
from pipeline.alerts.feedback import Feedback
from pipeline.alerts.rules import Rule
from pipeline.detector.learning import spooling
from pipeline.detector.learning.period import Period
from pipeline.errors import RarepathError
from pipeline.hunt import hunt
from pipeline.records import read_files
from pipeline.records.simulator import DAY, HOUR, Attack, Office, simulate
from tests.alerts.scenes import VALIDATOR
from tests.flows import ORDINARY, flows, kdd_rows, lookups

START = ORDINARY["ts"]
OFFICE = Office(12, 2)


def beats(host, peer, count=288, since=0, **columns):
    times = START + since + 300 * np.arange(count)
    return flows(
        count, ts=times, src_ip=host, dst_ip=peer, src_port=2000 + np.arange(count), **columns
    )


def together(*parts):
    return pl.concat(parts).sort("ts")


def ends(leads):
    return [
        (lead["host"]["ip"][0], lead["rarepath"]["activities"][0]["peers"][0]) for lead in leads
    ]


@pytest.fixture(scope="module")
def office():
    kinds = ("beacon", "scan", "exfiltration", "guessing")
    attacks = [Attack(kind, DAY + 10 * HOUR, host) for host, kind in enumerate(kinds)]
    return pl.concat(simulate(OFFICE, attacks))


def test_the_attacks_in_an_office_lead_under_their_own_names(office):
    leads = hunt(office, top=6)
    found = {(lead["host"]["ip"][0], lead["rule"]["name"]) for lead in leads[:5]}
    names = ("beacon", "scan", "upload", "burst")
    assert found >= {(OFFICE.address(host), name) for host, name in enumerate(names)}
    ours = [lead["rarepath"] for lead in leads]
    assert [each["lead"]["rank"] for each in ours] == [1, 2, 3, 4, 5, 6]
    assert [each["score"] for each in ours] == sorted((e["score"] for e in ours), reverse=True)


def test_labels_and_the_cuts_of_batches_change_nothing(office, monkeypatch):
    def told(records):
        return [(each["message"], each["rarepath"]["score"]) for each in hunt(records)]

    whole = told(office)
    monkeypatch.setattr(spooling, "SLICE", 1500)
    monkeypatch.setattr(spool, "IN_MEMORY", 1000)
    assert told(office.with_columns(label=pl.lit("x")).iter_slices(700)) == whole


def test_a_beacon_is_told_from_its_first_beats_to_its_last():
    (lead,) = hunt(beats("10.0.0.5", "192.0.2.7"))
    assert lead["message"].startswith("10.0.0.5 contacted 192.0.2.7 on tcp/443 about every 5 min")
    assert 285 <= lead["rarepath"]["count"] <= 288
    assert lead["rarepath"]["lead"]["covered"] > 0.95


@pytest.mark.parametrize(("since", "first"), [(0, "192.0.2.7"), (DAY / 2, "192.0.2.1")])
def test_a_crowd_that_always_polled_ranks_below_one_host_and_an_outbreak_above(since, first):
    crowd, count = [f"10.0.0.{n}" for n in range(10, 16)], int((DAY - since) / 300)
    polls = (beats(host, "192.0.2.1", count, since) for host in crowd)
    leads = hunt(together(*polls, beats("10.0.0.5", "192.0.2.7")))
    peers = [peer for _, peer in ends(leads)]
    assert (peers[0], len(set(peers))) == (first, len(peers))
    if since:
        assert set(leads[0]["related"]["ip"]) == {*crowd, "192.0.2.1"}


@pytest.mark.parametrize(
    "milder",
    [
        {"proto": "udp", "dst_port": 123},
        {"host": "192.0.2.9", "peer": "10.0.0.6"},
        {"peer": "10.0.0.7"},
        {"since": 0, "count": 40},
    ],
    ids=["housekeeping", "inbound", "inside", "brief"],
)
def test_hindsight_puts_the_milder_of_two_beacons_second(milder):
    def first(**other):
        given = {"host": "10.0.0.6", "peer": "192.0.2.9", "since": DAY / 2, "count": 144} | other
        background = flows(288, ts=START + 300 * np.arange(288), dst_ip="224.0.0.251")
        ours = beats("10.0.0.4", "192.0.2.8", 120, DAY / 2)
        desks = [f"10.0.1.{n}" for n in range(20)] * 2  # for which 10.0.0.7 is a server
        served = flows(
            40, ts=START + 2000 * np.arange(40), src_ip=desks, dst_ip="10.0.0.7", dst_port=80
        )
        return ends(hunt(together(background, served, ours, beats(**given))))[0][0]

    assert (first(), first(**milder)) == ("10.0.0.6", "10.0.0.4")


def test_a_scan_of_live_hosts_does_not_make_its_source_an_explorer(office):
    targets = [f"10.0.9.{n}" for n in range(25)]
    times = OFFICE.start + DAY + 9 * HOUR + 100 * np.arange(25)
    visits = flows(25, ts=times, src_ip=OFFICE.address(7), dst_ip=targets, dst_port=445)
    leads = hunt(together(office, visits), top=8)
    assert (OFFICE.address(7), "scan") in {(e["host"]["ip"][0], e["rule"]["name"]) for e in leads}


def test_hops_that_follow_each_other_are_one_lead_with_their_path(office):
    path = [OFFICE.address(host) for host in (6, 7, 8, 9)]
    times = OFFICE.start + DAY + 14 * HOUR + 900 * np.arange(3)
    hops = flows(3, ts=times, src_ip=path[:-1], dst_ip=path[1:], dst_port=3389)
    leads = hunt(together(office, hops))
    (lead,) = (each for each in leads if "tcp/3389" in each["message"])
    assert lead["rule"]["name"] == "lateral"
    assert [hop["destination"] for hop in lead["rarepath"]["chain"]["hops"]] == path[1:]
    assert lead["rarepath"]["lead"]["rank"] <= 5
    VALIDATOR.validate(lead)


def test_what_is_allowed_makes_room_for_the_next_lead():
    records = together(beats("10.0.0.5", "192.0.2.7"), beats("10.0.0.6", "192.0.2.8", 250))
    (first,) = hunt(records, top=1)
    assert ends([first]) == [("10.0.0.5", "192.0.2.7")]
    rule, feedback = (
        Rule(destination="192.0.2.7", reason="ours"),
        Feedback.on(first, datetime.now(UTC)),
    )
    for entry in (rule, feedback):
        leads = hunt(records, top=1, allow_list=AllowList().adding(entry))
        assert ends(leads) == [("10.0.0.6", "192.0.2.8")]


def test_a_peer_with_a_name_is_one_lead_over_all_its_addresses():
    addresses = [f"192.0.2.{n % 6}" for n in range(288)]
    assert ends(hunt(beats("10.0.0.5", addresses, domain="a.example"))) == [
        ("10.0.0.5", "a.example")
    ]


def test_a_dns_tunnel_names_its_clients_and_its_domain_and_not_the_resolver():
    hosts, names = ("10.0.0.5", "10.0.0.6"), [f"{n:040}.t.example" for n in range(288)]
    times = START + np.sort(np.random.default_rng(0).uniform(0, HOUR, 288))
    parts = (lookups(names, ts=times, src_ip=host) for host in hosts)
    leads = hunt(together(*parts), top=2)
    assert sorted(ends(leads)) == [(host, "t.example") for host in hosts]
    assert {lead["rule"]["name"] for lead in leads} == {"dns_tunnel"}


@pytest.mark.parametrize("count", [0, 1])
def test_next_to_nothing_has_no_leads(count):
    assert hunt(flows(count)) == []


def test_rows_with_no_hosts_are_refused():
    with pytest.raises(RarepathError, match="addresses and times"):
        hunt(kdd_rows(10))


def test_a_wrong_date_does_not_shrink_the_share_of_the_period():
    period = Period.of([np.array([0.0]), START + 60 * np.arange(63.0)])
    assert period.seconds == 64 * 60
    assert period.share_before(np.array([START + 31 * 60])).tolist() == [0.5]


@pytest.mark.parametrize(
    ("capture", "channel", "top"),
    [
        ("iot23-8-1.csv.gz", ("192.168.100.113", "178.128.185.250"), 5),
        ("iot23-34-1.conn.log.labeled.gz", ("192.168.1.195", "185.244.25.235"), 5),
        ("iot23-20-1.csv.gz", ("192.168.100.103", "66.85.157.90"), 5),
        ("rita-3days.conn.log.gz", ("64.225.56.201", "73.54.23.243"), 10),
    ],
)
def test_the_command_channel_of_a_real_capture_is_among_the_first_leads(
    data, capture, channel, top
):
    batches = read_files(data / "captures" / capture)
    leads = hunt((batch.with_columns(label=pl.lit(None, pl.String)) for batch in batches), top=top)
    assert channel in ends(leads)
    for lead in leads:
        VALIDATOR.validate(json.loads(json.dumps(lead, allow_nan=False)))
