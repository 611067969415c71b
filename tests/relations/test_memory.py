"""The memory of relations, against sets and dictionaries."""

from collections import defaultdict
from itertools import product

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from pipeline.relations import Relations, memory, merging
from pipeline.relations.schema import IDENTITY, LEVELS
from tests.flows import flows
from tests.relations.contacts import (
    CLIENT,
    DAY,
    LAST_WEEK,
    NOW,
    asked,
    baseline,
    contacts,
    hosts,
    is_known,
    later,
)
from tests.signals.measuring import observed

CLIENTS, SERVERS, PORTS = hosts(8), hosts(6, "192.0.2"), (22, 80, 443)


def drawn(seed, count=120):
    rng = np.random.default_rng(seed)
    return contacts(
        count,
        at=LAST_WEEK + rng.uniform(0, 5 * DAY, count),
        client=rng.choice(CLIENTS, count),
        server=rng.choice(SERVERS, count, p=[0.5, 0.3, 0.1, 0.05, 0.03, 0.02]),
        port=rng.choice(PORTS, count),
        hours=2 ** rng.integers(24, size=count),
        connections=rng.integers(1, 50, count),
        **{level: rng.uniform(0, 40, count) for level in LEVELS},
    )


@pytest.mark.parametrize("seed", range(3))
def test_a_relation_keeps_its_span_its_hours_and_its_highest_levels(seed):
    given, told = drawn(seed), defaultdict(list)
    for row in given.iter_rows(named=True):
        told[tuple(row[name] for name in IDENTITY)].append(row)
    table = baseline(given).table
    assert len(table) == len(told)
    for row in table.iter_rows(named=True):
        own = told[tuple(row[name] for name in IDENTITY)]
        assert row["first"] == min(each["first"] for each in own)
        assert row["hours"] == sum({each["hours"] for each in own})
        for name in ("last", "connections", *LEVELS):
            assert row[name] == max(each[name] for each in own)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("in_baseline", [True, False])
def test_the_order_of_contacts_and_their_repetition_change_nothing(seed, in_baseline):
    given, pieces = drawn(seed), Relations()
    twice = pl.concat([given, given[:30]])
    for part in twice.sample(fraction=1, shuffle=True, seed=seed).iter_slices(25):
        pieces = pieces.merged(part, baseline=in_baseline)
    whole = Relations().merged(given, baseline=in_baseline)
    assert_frame_equal(pieces.table, whole.table, check_exact=True, check_row_order=False)


@pytest.mark.parametrize("seed", range(3))
def test_what_is_new_and_who_else_uses_it(seed):
    given = drawn(seed, count=50)
    known = set(given.select("client", "server", "port").rows())
    asks = list(product([*CLIENTS, "10.9.9.9"], [*SERVERS, "192.0.2.99"], [*PORTS, 25]))
    ends = dict(zip(("src_ip", "dst_ip", "dst_port"), zip(*asks, strict=True), strict=True))
    familiar = observed(flows(len(asks), **ends), baseline(given)).familiar
    for place, (client, server, port) in enumerate(asks):
        expected = {
            "relation_newness": (client, server, port) not in known,
            "pair_newness": not any((c, s) == (client, server) for c, s, _ in known),
            "server_newness": not any(s == server for _, s, _ in known),
            "service_newness": not any((s, p) == (server, port) for _, s, p in known),
            "port_newness": not any(p == port for _, _, p in known),
            "own_port_newness": not any((c, p) == (client, port) for c, _, p in known),
            "has_answered": (client, server, port) in known,
            "other_clients": len({c for c, s, _ in known if s == server} - {client}),
            "other_service_clients": len({c for c, *o in known if o == [server, port]} - {client}),
            "port_users": len({c for c, _, p in known if p == port}),
        }
        assert {name: getattr(familiar, name)[place] for name in expected} == expected
        peers = {s for c, s, _ in known if c == client}
        assert familiar.of_client("outside_peers")[place] == len(peers)


def test_a_later_relation_loses_its_newness_over_weeks():
    relations = later(baseline(contacts(port=80)), contacts(at=NOW))
    first, tomorrow, next_month = (
        asked(relations, at=NOW + days * DAY).relation_newness[0] for days in (0, 1, 30)
    )
    assert first == pytest.approx(1, abs=0.001)
    assert 0 < next_month < 0.1 < 0.8 < tomorrow < first


@pytest.mark.parametrize("level", LEVELS)
def test_what_a_host_did_in_training_is_known_of_that_pair_and_no_other(level):
    relations = baseline(contacts(**{level: 500}))
    assert asked(relations).trained_level(level)[0] == 500
    for other in ({"client": "10.0.0.6"}, {"server": "192.0.2.8"}):
        assert asked(relations, **other).trained_level(level)[0] == 0


@pytest.mark.parametrize("level", LEVELS)
def test_a_service_is_known_for_as_much_as_three_of_its_clients_have_shown(level):
    def usual(*levels):
        shown = contacts(len(levels), client=hosts(len(levels)), **{level: levels})
        return asked(baseline(shown)).of_service(level)[0]

    assert usual(500, 500) == 0
    assert usual(500, 500, 500) == 500
    assert usual(9000, 500, 500, 2, 1) == 500
    assert usual(9000, *[1] * 20) == 1


def test_one_theft_does_not_set_what_its_host_usually_uploads():
    sent = contacts(3, server=SERVERS[:3], uploaded=[1e9, 2e5, 1e3])
    assert asked(baseline(sent)).of_client("uploaded")[0] == 2e5


def test_a_few_relations_do_not_set_what_is_usual_on_the_network_and_many_do():
    def usual(busy):
        levels = [1e9] * busy + [1e3] * (200 - busy)
        relations = baseline(contacts(200, server=hosts(200, "198.18.0"), uploaded=levels))
        return asked(relations).network_level("uploaded")[0]

    assert (usual(10), usual(100)) == (1e3, 1e9)


@pytest.mark.parametrize(("flagged", "witnesses"), [(None, 12), (NOW, 0)])
def test_later_clients_are_witnesses_after_a_day_unless_they_were_flagged(flagged, witnesses):
    def dozen(at):
        return contacts(12, at, client=hosts(12), uploaded=1e9, flagged=flagged)

    at_once = later(baseline(contacts(port=80, server=SERVERS[0])), dozen(NOW))
    assert asked(at_once).other_clients[0] == 0
    familiar = asked(later(at_once, dozen(NOW + 2 * DAY)), at=NOW + 2 * DAY)
    assert familiar.other_clients[0] == witnesses
    assert familiar.of_service("uploaded")[0] == 1e9 * bool(witnesses)


def test_later_traffic_cannot_raise_a_level_from_training_by_steps():
    steps = (contacts(at=NOW + day * DAY, uploaded=100 * 2**day) for day in range(1, 9))
    relations = later(baseline(contacts(uploaded=100)), *steps, contacts(port=80, uploaded=1e9))
    assert asked(relations).trained_level("uploaded")[0] == 100


@pytest.mark.parametrize("attack_first", [True, False])
def test_an_attack_while_the_baseline_is_gathered_does_not_vouch_for_itself(attack_first):
    attack, calm = contacts(pace=5000, flagged=LAST_WEEK), contacts(pace=3)
    relations = Relations()
    for contact in (attack, calm) if attack_first else (calm, attack):
        relations = relations.merged(contact, baseline=True)
    assert asked(relations).trained_level("pace")[0] <= 3


def test_a_relation_fades_when_it_is_no_longer_used():
    def after(seconds):
        return later(baseline(contacts()), *other_traffic(0, seconds))

    assert is_known(after(memory.FORGOTTEN - DAY))
    assert not is_known(after(memory.FORGOTTEN + DAY))


def other_traffic(start, seconds):
    return [contacts(at=LAST_WEEK + start + step, port=80) for step in np.linspace(0, seconds, 9)]


def test_time_without_traffic_fades_nothing():
    """As when a model is trained on last spring's logs, or the sensor's clock jumps."""
    paused = later(baseline(contacts()), *other_traffic(200 * DAY, memory.FORGOTTEN - DAY))
    assert is_known(paused)
    assert not is_known(
        later(paused, contacts(at=LAST_WEEK + 201 * DAY + memory.FORGOTTEN, port=80))
    )


@pytest.mark.parametrize("stray", [0.0, 4e9])
def test_a_stray_timestamp_fades_nothing(stray):
    relations = later(baseline(contacts()), contacts(3, at=[NOW, NOW, stray], port=PORTS))
    assert is_known(relations)


def test_it_is_bounded_and_visits_give_way_to_what_is_used(monkeypatch):
    monkeypatch.setattr(merging, "MAX_RELATIONS", 100)
    inside = contacts(server="10.0.0.9", direction="internal")
    relations = baseline(contacts(connections=40), inside)
    for day in range(1, 6):
        visits = contacts(200, at=NOW + day * DAY, server=hosts(200, f"198.18.{day}"))
        relations = later(relations, visits)
        assert len(relations.table) == 100
    assert is_known(relations)
    assert is_known(relations, server="10.0.0.9")
    assert relations.table["server"].str.starts_with("198.18.5.").sum() == 98


def test_passing_hosts_inside_push_out_no_relation_that_is_used_or_rare(monkeypatch):
    """Or every host would seem to have no outside peers, and each that it calls would alert."""
    monkeypatch.setattr(merging, "MAX_RELATIONS", 100)
    rare = contacts(server="10.0.0.9", direction="internal")
    passing = contacts(
        200, at=NOW + DAY, client=hosts(200, "10.7.0"), server="10.0.0.53", direction="internal"
    )
    relations = later(baseline(contacts(connections=4), rare), passing)
    assert len(relations.table) == 100
    assert is_known(relations)
    assert is_known(relations, server="10.0.0.9")


def test_a_sweep_inside_pushes_out_no_relation_that_is_used_much(monkeypatch):
    monkeypatch.setattr(merging, "MAX_RELATIONS", 100)
    inside = {"direction": "internal"}
    shared = contacts(60, client=hosts(60), server="10.0.0.53", connections=5000, **inside)
    swept = contacts(100, at=NOW + DAY, server=hosts(100, "10.7.0"), **inside)
    relations = later(baseline(shared, contacts(connections=50)), swept)
    assert (relations.table["server"] == "10.0.0.53").sum() == 60
    assert is_known(relations)


def test_two_spellings_of_no_protocol_leave_other_relations_their_own_history():
    known = contacts(8, client=hosts(8), connections=range(1, 9))
    odd = [contacts(port=port, proto=proto) for port in range(20) for proto in (None, "")]
    relations = later(baseline(known), pl.concat([*odd, contacts(8, client=hosts(8))]))
    found = relations.table.filter(proto="tcp").sort("client")
    assert found["connections"].to_list() == known["connections"].to_list()


def test_the_visitors_of_a_public_server_take_few_rows():
    visitors = contacts(250, client=hosts(250, "198.18.0"), server=CLIENT, direction="inbound")
    assert len(baseline(visitors).table) == merging.CLIENTS_OF_A_SERVICE


def test_hosts_that_probe_a_dead_address_do_not_make_it_popular():
    probes = contacts(9, client=[CLIENT, *hosts(8, "10.0.2")], answered=False, rhythm=40)
    familiar = asked(later(Relations(), probes, contacts(at=NOW, server="192.0.2.99")))
    assert not familiar.has_answered[0]
    assert familiar.other_clients[0] == familiar.of_service("rhythm")[0] == 0


def test_the_memory_holds_on_to_none_of_the_batches_that_it_came_from():
    relations, size = Relations(), 5000
    for number in range(5):
        servers = [f"server-{number}-{n}.example" for n in range(size)]
        batch = contacts(size, server=servers, client="192.168.100.100")
        relations = relations.merged(batch.head(10), baseline=False)
    held = relations.table.to_arrow(compat_level=pl.CompatLevel.newest()).get_total_buffer_size()
    assert held < 500 * len(relations.table)
