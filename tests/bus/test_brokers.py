"""The detector and the forwarder on three real brokers, which die and restart."""

import json
import time

import pytest

from pipeline.bus.kafka.connections import kafka_client
from pipeline.bus.kafka.metadata import leaders, patiently
from pipeline.bus.operations.lag import lag
from pipeline.bus.topics import INPUT, topic_name
from pipeline.detector.settings import DetectorSettings
from tests.bus.rig import Cluster, assert_same_scores, embedded, eventually, free_port
from tests.bus.servers import Servers
from tests.bus.test_faults import NOISY, assert_undisturbed_alerts, under_load
from tests.bus.test_operation import get
from tests.destinations.listeners import posted, web_server
from tests.marks import long

pytestmark = long


@pytest.fixture(scope="module")
def brokers(tmp_path_factory):
    with Servers(tmp_path_factory.mktemp("brokers")) as servers:
        replicated = ("default.replication.factor=3", "offsets.topic.replication.factor=3")
        yield dict(enumerate(servers.brokers(3, *replicated, "min.insync.replicas=2"), 1))


@pytest.fixture
def cluster(services, brokers, tmp_path):
    own = services.changed(kafka=",".join(broker.address for broker in brokers.values()))
    with Cluster(own, tmp_path) as cluster:
        yield cluster
        for worker in cluster.workers:
            assert "Traceback" not in worker.said
            assert "never retrieved" not in worker.said


def leader(cluster, topic):
    name = topic_name(cluster.store.settings, topic)
    return leaders(cluster.admin, [name])[name][0]


def bring_back(cluster, broker):
    def in_step():
        topics = patiently(cluster.admin.describe_topics)
        parts = [part for topic in topics for part in topic["partitions"]]
        return all(len(part["isr_nodes"]) == len(part["replica_nodes"]) for part in parts)

    broker.start().wait()
    eventually(lambda: time.sleep(1) or in_step(), 120)


def test_a_killed_leader_and_a_rolling_restart_lose_nothing(cluster, brokers, trained, model_file):
    cluster.call("init", "--model", model_file, "--partitions", 3)
    cluster.start("--frozen", "--publish-scores", "--budget", NOISY, session=None)
    with web_server() as webhook:
        cluster.start("--to", f"json://{webhook.address}/", verb="forward", session=None)
        with under_load(cluster, burst=10) as (values, places):
            eventually(lambda: webhook.got, 180)
            victim = brokers[leader(cluster, "flagged")]
            victim.kill()
            assert json.loads(cluster.call("status", "--json").stdout)["leaderless"] == {}
            scored = cluster.count("scored")
            eventually(lambda: cluster.count("scored") > scored + 500, 120)
            bring_back(cluster, victim)
            for broker in brokers.values():
                broker.stop()
                bring_back(cluster, broker)
        found = cluster.drained()
        assert all(worker.poll() is None for worker in cluster.workers)

        expected = embedded(trained.adjusted(DetectorSettings(budget=NOISY)), values, frozen=True)
        assert_same_scores(cluster.scores(places), expected)
        assert (found["read"], found["scored"]) == (len(values), len(values))
        revisions = [alert["rarepath"] for alert in cluster.read("alerts")]
        opened = {each["alert_id"] for each in revisions if each["status"] == "open"}
        assert found["alerts"] == len(opened) > 1
        assert_undisturbed_alerts(cluster, expected["flagged"].sum())
        eventually(lambda: {id for id, _ in posted(webhook)} >= opened, 120)
        assert len(set(posted(webhook))) == len(posted(webhook))
    print(f"{len(values):,} records, {len(opened)} alerts")


def test_a_partition_with_no_leader_shows_in_health_and_status(cluster, brokers, model_file):
    topic, port = topic_name(cluster.settings, INPUT), free_port()
    alone = {"num_partitions": 3, "replication_factor": 1, "configs": {"min.insync.replicas": "1"}}
    cluster.admin.create_topics({topic: alone}, wait_for_metadata=True)
    cluster.call("init", "--model", model_file, "--partitions", 1)
    cluster.start("--role", "assign", "--metrics-port", port, session=None)
    eventually(lambda: get(port, "/readyz")[0] == 200, 120)
    victim = brokers[leader(cluster, INPUT)]
    victim.kill()
    try:
        eventually(lambda: f"partition 0 of {topic} has no leader" in get(port, "/healthz")[1])
        assert get(port, "/healthz")[0] == 503
        assert f"{topic} has no leader for 1 of" in cluster.call("status").stdout
        came_meanwhile = cluster.enter_context(kafka_client(cluster.settings))
    finally:
        bring_back(cluster, victim)
    eventually(lambda: get(port, "/healthz")[0] == 200)
    assert lag(came_meanwhile, cluster.store)[INPUT] == 0
