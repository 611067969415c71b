"""Triage of a live namespace, with one worker."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from pipeline.alerts.triage.actions import add_rule, give_verdicts
from pipeline.bus.redis.allow_store import RedisAllowStore
from pipeline.bus.redis.undone_habits import UNDONE_HABITS
from pipeline.detector.model_file import save_checkpoint
from pipeline.records.simulator import DAY
from tests.alerts.evidence import activity, alert
from tests.alerts.scenes import parsed
from tests.bus.rig import eventually, zeek_messages
from tests.cli.commands import call
from tests.flows import long_connections
from tests.relations.contacts import contacts, later

HOST, PEERS = "10.0.1.5", ["192.0.2.7", "192.0.2.8"]


@pytest.fixture
def live(cluster, office, trained, monkeypatch):
    """Long connections to both peers were flagged weeks ago, and have been habits since.

    Gives a function that sends another day's.
    """
    now = office.clean["ts"].max()
    odd = {"client": HOST, "server": PEERS, "port": 7000, "flagged": now - 30 * DAY}
    days = (contacts(2, now - ago * DAY, **odd) for ago in (30, 0))
    model = replace(trained.model, relations=later(trained.model.relations, *days))
    save_checkpoint(replace(trained, model=model), cluster.folder / "model")
    for name, value in cluster.environment.items():
        monkeypatch.setenv(name, value)
    call("init", "--model", cluster.folder / "model", "--partitions", 1)

    def send(day):
        cluster.send(zeek_messages(long_connections([now + day * DAY], HOST, PEERS)))
        return cluster.drained()

    return send


def listed(*options):
    return parsed(call("alerts", "--latest", *options).stdout)


def test_a_habit_is_undone_and_what_is_malicious_is_never_excused(cluster, live):
    def habits():
        return [row["peer"] for row in parsed(call("habits", HOST).stdout)]

    assert habits() == PEERS
    call("habits", HOST, "--peer", PEERS[0], "--undo")  # no worker runs yet
    assert habits() == PEERS[1:]
    cluster.start()
    eventually(lambda: not cluster.store.get(UNDONE_HABITS))
    known = cluster.models.live().relations.table.filter(port=7000)
    assert known["server"].to_list() == PEERS[1:]

    before = live(1)
    for peer, is_new in zip(PEERS, (True, False), strict=True):
        (found,) = listed("--host", peer)
        nats = {term["name"]: term["value"] for term in found["rarepath"]["terms"]}
        assert (nats.get("new", 0) > 0.1) == is_new
    alert_id = listed("--host", PEERS[0])[0]["rarepath"]["alert_id"]
    call("feedback", alert_id, "--malicious")
    shown = json.loads(call("host", HOST, "--json").stdout)
    assert shown["usual_peers"] and PEERS[1] in {row["peer"] for row in shown["alerted_peers"]}
    assert {a["rarepath"].get("verdict") for a in shown["alerts"]} == {"malicious", None}
    assert len(listed("--verdict", "malicious")) == 1
    revisions = parsed(call("alerts", "--no-follow", "--verdict", "malicious").stdout)
    assert {alert["rarepath"]["alert_id"] for alert in revisions} == {alert_id}

    call("allow", "add", "--source", HOST, "--reason", "too wide")
    assert live(2)["flagged"] == before["flagged"] + 1


def test_analysts_who_write_to_redis_at_once_lose_nothing(store):
    shared, beacon = RedisAllowStore(store), alert(activity("beacon", PEERS[:1]))

    def work(number):
        verdict = "malicious" if number == 5 else "acknowledged"
        give_verdicts(shared, [beacon], verdict, author=str(number))
        add_rule(shared, {"port": number, "reason": "test"}, author=str(number))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(16)))
    stored = RedisAllowStore(store).load()
    for written in (stored.history_of("a1"), stored.rules):
        assert sorted(int(each.author) for each in written) == list(range(16))
    assert stored.verdicts["a1"].author == "5"
