"""The memory of relations, against sets and dictionaries."""

from collections import defaultdict

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from pipeline.relations import Relations, memory, merging
from pipeline.relations.index import ACTIVE, LARGEST_CROWD, NEW_FOR, SMALLEST_CROWD
from pipeline.relations.schema import IDENTITY, LEVELS
from tests.relations.contacts import CLIENT, DAY, NOW, asked, baseline, contacts, hosts, later

CLIENTS, SERVERS, PORTS = hosts(8), hosts(6, "192.0.2"), (22, 80, 443)


def drawn(seed, count=120):
    rng = np.random.default_rng(seed)
    return contacts(
        count,
        at=NOW + rng.uniform(0, 5 * DAY, count),
        client=rng.choice(CLIENTS, count),
        server=rng.choice(SERVERS, count, p=[0.5, 0.3, 0.1, 0.05, 0.03, 0.02]),
        port=rng.choice(PORTS, count),
        hours=2 ** rng.integers(24, size=count),
        connections=rng.integers(1, 50, count),
        period=rng.uniform(1, 900, count),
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
        assert row["period"] == max(own, key=lambda each: each["rhythm"])["period"]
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


def test_what_is_new_and_who_else_uses_it():
    given = drawn(0)
    relations, known = baseline(given), set(given.select("client", "server", "port").rows())
    for client in [*CLIENTS, "10.9.9.9"]:
        for server in [*SERVERS, "192.0.2.99"]:
            users = {(c, p) for c, s, p in known if s == server and c != client}
            for port in PORTS:
                familiar = asked(relations, client, server, port)
                assert familiar.new[0] == ((client, server, port) not in known)
                assert familiar.new_pair[0] == all((client, server, p) not in known for p in PORTS)
                assert familiar.other_clients[0] == len({c for c, _ in users})
                assert familiar.other_service_clients[0] == sum(p == port for _, p in users)


def test_a_later_relation_is_new_for_a_day_and_a_suspect_one_until_it_behaves():
    calm, suspect = (later(Relations(), contacts(suspect=each)) for each in (False, True))
    assert asked(calm, at=NOW + NEW_FOR - 1).new[0]
    assert not asked(calm, at=NOW + NEW_FOR + 1).new[0]
    assert asked(suspect, at=NOW + 30 * DAY).new[0]
    assert not asked(later(suspect, contacts(at=NOW + DAY)), at=NOW + 30 * DAY).new[0]


@pytest.mark.parametrize("level", LEVELS)
def test_one_host_vouches_for_its_own_relation_and_no_other(level):
    relations = baseline(contacts(**{level: 500}))
    assert asked(relations).allowance(level)[0] == 500
    for other in ({"client": "10.0.0.6"}, {"server": "192.0.2.8"}, {"port": 80}):
        assert asked(relations, **other).allowance(level)[0] == 0


@pytest.mark.parametrize("level", LEVELS)
def test_a_crowd_vouches_for_as_much_as_all_of_it_has_shown(level):
    def allowed(*levels):
        shown = contacts(len(levels), client=hosts(len(levels)), **{level: levels})
        return asked(baseline(shown)).allowance(level)[0]

    assert allowed(*[500] * (SMALLEST_CROWD - 1)) == 0
    assert allowed(*[500] * SMALLEST_CROWD) == 500
    assert allowed(9000, *[500] * SMALLEST_CROWD, 2, 1) == 500
    assert allowed(9000, *[1] * 20) == 1


@pytest.mark.parametrize(("active", "crowd"), [(5, SMALLEST_CROWD), (60, 6), (250, LARGEST_CROWD)])
def test_a_crowd_is_larger_on_a_larger_network(active, crowd):
    busy = contacts(
        active, client=hosts(active), server=hosts(active, "198.18.0"), connections=ACTIVE
    )
    idle = contacts(200, client=hosts(200, "10.0.2"), server=hosts(200, "198.18.1"))
    assert baseline(busy, idle).index.crowd == crowd


def test_later_traffic_raises_no_allowance():
    steps = (contacts(at=NOW + day * DAY, uploaded=100 * 2**day) for day in range(1, 9))
    relations = later(baseline(contacts(uploaded=100)), *steps, contacts(port=80, uploaded=1e9))
    assert asked(relations).allowance("uploaded")[0] == 100
    assert asked(relations, port=80).allowance("uploaded")[0] == 0


@pytest.mark.parametrize("hostile_first", [True, False])
def test_an_attack_while_the_baseline_is_gathered_does_not_vouch_for_itself(hostile_first):
    attack, calm = contacts(pace=5000, suspect=True, hostile=True), contacts(pace=3)
    relations = Relations()
    for contact in (attack, calm) if hostile_first else (calm, attack):
        relations = relations.merged(contact, baseline=True)
    assert asked(relations).allowance("pace")[0] <= 3


def test_a_relation_fades_when_it_is_no_longer_used():
    def after(seconds):
        return later(baseline(contacts()), *other_traffic(0, seconds))

    assert not asked(after(memory.FORGOTTEN - DAY)).new[0]
    assert asked(after(memory.FORGOTTEN + DAY)).new[0]


def other_traffic(start, seconds):
    return [contacts(at=NOW + start + step, port=80) for step in np.linspace(0, seconds, 9)]


def test_time_without_traffic_fades_nothing():
    """As when a model is trained on last spring's logs, or the sensor's clock jumps."""
    paused = later(baseline(contacts()), *other_traffic(200 * DAY, memory.FORGOTTEN - DAY))
    assert not asked(paused).new[0]
    assert asked(later(paused, contacts(at=NOW + 201 * DAY + memory.FORGOTTEN, port=80))).new[0]


@pytest.mark.parametrize("stray", [0.0, 4e9])
def test_a_stray_timestamp_fades_nothing(stray):
    relations = later(baseline(contacts()), contacts(3, at=[NOW, NOW, stray], port=PORTS))
    assert not asked(relations).new[0]


def test_it_is_bounded_and_visits_give_way_to_what_is_used(monkeypatch):
    monkeypatch.setattr(merging, "MAX_RELATIONS", 100)
    inside = contacts(server="10.0.0.9", direction="internal")
    relations = baseline(contacts(connections=40), inside)
    for day in range(1, 6):
        visits = contacts(200, at=NOW + day * DAY, server=hosts(200, f"198.18.{day}"))
        relations = later(relations, visits)
        assert len(relations.table) == 100
    assert not asked(relations).new[0]
    assert not asked(relations, server="10.0.0.9").new[0]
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
    assert not asked(relations).new[0]
    assert not asked(relations, server="10.0.0.9").new[0]


def test_a_sweep_inside_pushes_out_no_relation_that_is_used_much(monkeypatch):
    monkeypatch.setattr(merging, "MAX_RELATIONS", 100)
    inside = {"direction": "internal"}
    shared = contacts(60, client=hosts(60), server="10.0.0.53", connections=5000, **inside)
    swept = contacts(100, at=NOW + DAY, server=hosts(100, "10.7.0"), **inside)
    relations = later(baseline(shared, contacts(connections=50)), swept)
    assert (relations.table["server"] == "10.0.0.53").sum() == 60
    assert not asked(relations).new[0]


def test_two_spellings_of_no_protocol_leave_other_relations_their_own_history():
    known = contacts(8, client=hosts(8), connections=range(1, 9))
    odd = [contacts(port=port, proto=proto) for port in range(20) for proto in (None, "")]
    relations = later(baseline(known), pl.concat([*odd, contacts(8, client=hosts(8))]))
    found = relations.table.filter(proto="tcp").sort("client")
    assert found["connections"].to_list() == known["connections"].to_list()


def test_the_visitors_of_a_public_server_take_few_rows():
    visitors = contacts(250, client=hosts(250, "198.18.0"), server=CLIENT, direction="inbound")
    assert len(baseline(visitors).table) == merging.CLIENTS_OF_A_SERVICE


def test_hosts_that_probe_a_dead_address_do_not_make_it_known_or_popular():
    probes = contacts(9, client=[CLIENT, *hosts(8, "10.0.2")], answered=False, rhythm=40)
    familiar = asked(Relations().merged(probes, baseline=False), at=NOW + 2 * NEW_FOR)
    assert familiar.new[0]
    assert familiar.other_clients[0] == familiar.allowance("rhythm")[0] == 0


def test_the_memory_holds_on_to_none_of_the_batches_that_it_came_from():
    relations, size = Relations(), 5000
    for number in range(5):
        servers = [f"server-{number}-{n}.example" for n in range(size)]
        batch = contacts(size, server=servers, client="192.168.100.100")
        relations = relations.merged(batch.head(10), baseline=False)
    held = relations.table.to_arrow(compat_level=pl.CompatLevel.newest()).get_total_buffer_size()
    assert held < 500 * len(relations.table)
