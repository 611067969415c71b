"""The detector under load, through seeded faults. RAREPATH_LONG_TESTS=1 tries all of them."""

import random
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice, pairwise

import orjson
import polars as pl
import pytest

from pipeline.alerts.settings import AlertSettings
from pipeline.bus.agents.block_types import BlockReader
from pipeline.bus.delivery import blocks
from pipeline.bus.redis.transitions import TRANSITIONS
from pipeline.bus.topics import ROLE_OF, ROLES
from pipeline.detector.alerting import Alerter
from pipeline.detector.settings import DetectorSettings
from pipeline.records.simulator import DAY, HOUR, Attack, Office, simulate
from tests.bus.faulty import POINTS
from tests.bus.rig import (
    assert_same_scores,
    embedded,
    eventually,
    modelled,
    transitions,
    zeek_messages,
)
from tests.marks import long

NOISY = 10_000  # a budget at which alerts keep coming, so that the grouper has work to lose
EAGER = ("--refresh", 100, "--set", "agents.learner.MIN_VERSION_SECONDS=0.5")


@contextmanager
def under_load(cluster, burst=50):
    """Send ten bursts a second. Yields the lists of their values and of their places."""
    scans = [Attack("scan", day * DAY + 11 * HOUR, day % 30, 60) for day in range(100)]
    traffic = (m for flows in simulate(Office(30, 100, 4), scans) for m in zeek_messages(flows))
    values, places, done = [], [], threading.Event()

    def stream():
        while not done.wait(0.1):
            messages = list(islice(traffic, burst))
            places.extend(cluster.send(messages))
            values.extend(value for _, value in messages)

    with ThreadPoolExecutor() as pool:
        streamed = pool.submit(stream)
        try:
            yield values, places
        finally:
            done.set()
        streamed.result()


def disturb(cluster, topics, flags, seed, whole):
    """Kill each topic's agent in a commit, then pause one, replace it, wake it and stop one."""

    def owners(topic):
        redis = cluster.store.redis
        keys = redis.keys(cluster.store.key(f"progress:{topic}:*"))
        return {redis.hget(key, "owner") for key in keys}

    def torment(role):
        chance, own = random.Random(f"{seed} {role}"), [t for t in topics if ROLE_OF[t] == role]

        def start(*more):
            return cluster.start("--role", role, *flags, *more)

        for topic in own:
            for point in POINTS if whole else chance.sample(POINTS, 1):
                assert start("--die", point, "--on", topic).wait(180) == -signal.SIGKILL
        for topic in own if whole else chance.sample(own, 1):
            zombie = start("--die", "pause", "--on", topic)
            zombie.says("pausing", 180)
            before, heir = owners(topic), start()
            eventually(lambda: owners(topic).isdisjoint(before))  # noqa: B023
            zombie.send_signal(signal.SIGCONT)
            zombie.says("another worker has taken over")
            for leaver in (heir, zombie) if topic != own[-1] and whole else (heir,):
                leaver.terminate()
                assert leaver.wait(30) == 0

    with ThreadPoolExecutor() as pool:
        list(pool.map(torment, ROLES))


def last_counts(alerts):
    revisions = sorted((alert["rarepath"] for alert in alerts), key=lambda each: each["revision"])
    last = {each["alert_id"]: each for each in revisions}
    return {id: each["count"] for id, each in last.items() if "merged_into" not in each}


def assert_undisturbed_alerts(cluster, flagged):
    """Each of the `flagged` records reached the grouper once, and the alerts have the ids and the
    counts that they get from a grouper which reads each block once."""
    decoded = (blocks.decode("flagged", block) for block in cluster.raw("flagged"))
    sent = {(header.producer, *header.number): frame for header, frame in decoded}
    findings = pl.concat(BlockReader(cluster.models)("flagged", frame) for frame in sent.values())
    strong = findings.filter(pl.col("score") >= 1)
    assert strong["entity", "number"].n_unique() == flagged
    assert strong["entity", "number", "finding", "score"].is_unique().all()

    model = cluster.models.live().adjusted(DetectorSettings(budget=NOISY))
    undisturbed, stored = (Alerter(AlertSettings()) for _ in range(2))
    expected = undisturbed.push(model, findings, 0) + undisturbed.flush(0)
    for entry in cluster.store.redis.lrange(cluster.store.key("state:flagged:0"), 0, -1):
        stored.apply(entry)
    assert last_counts(cluster.read("alerts") + stored.flush(time.time())) == last_counts(expected)


def test_frozen_scores_and_alert_ids_are_those_of_an_undisturbed_run(
    cluster, trained, model_file, whole
):
    cluster.call("init", "--model", model_file, "--partitions", 3)
    flags = ("--frozen", "--publish-scores", "--budget", NOISY)
    with under_load(cluster) as (values, places):
        disturb(cluster, [t for t in ROLE_OF if t != "samples"], flags, 1, whole)
    found = cluster.drained()

    expected = embedded(trained.adjusted(DetectorSettings(budget=NOISY)), values, frozen=True)
    assert_same_scores(cluster.scores(places), expected)
    assert_undisturbed_alerts(cluster, expected["flagged"].sum())
    alerts = cluster.read("alerts")
    ids = {alert["rarepath"]["alert_id"] for alert in alerts}
    assert len({a["event"]["id"] for a in alerts}) == len(set(map(orjson.dumps, alerts)))
    assert (found["read"], found["scored"]) == (len(values), len(values))
    assert (found["flagged"], found["alerts"]) == (expected["flagged"].sum(), len(ids))
    print(f"{len(cluster.workers)} workers, {len(values):,} records, {len(ids)} alerts")


def test_every_transition_is_counted_and_learned_once(cluster, trained, model_file, whole):
    cluster.environment["RAREPATH_HALF_LIFE_DAYS"] = "1e12"
    cluster.call("init", "--model", model_file, "--partitions", 3)
    flags = (
        "--no-withhold",
        "--publish-scores",
        *EAGER,
        "--set",
        "agents.learner.MAX_VERSION_SECONDS=1",
    )
    with under_load(cluster) as (values, places):
        disturb(cluster, [t for t in ROLE_OF if t != "flagged"], flags, 2, whole)
    found = cluster.drained()

    steps = cluster.scores(places).filter(pl.col("row").is_in(modelled(values)["row"].to_list()))
    sequences = steps.group_by("entity").agg("state")["state"]
    direct = Counter(f"{a}>{b}" for states in sequences for a, b in pairwise(states))
    assert cluster.store.counters(TRANSITIONS) == direct
    assert (found["scored"], found["learned"]) == (len(values), len(steps) - len(sequences))
    eventually(lambda: int(cluster.store.get("counted")) == found["learned"])
    learned = cluster.models.live().counts.total - trained.model.counts.total
    assert learned == pytest.approx(found["learned"], abs=0.5)
    print(f"{len(cluster.workers)} workers, {len(values):,} records, {found['model']}")


def test_the_stream_outlasts_bad_messages_and_its_servers(cluster, services, office, model_file):
    cluster.call("init", "--model", model_file, "--partitions", 2)
    messages = zeek_messages(office.attacked[:8000])
    key, good = messages[0][0], orjson.loads(messages[0][1])
    unreadable = [
        b"",
        None,
        bytes(range(256)),
        b"x" * 900_000,
        b"[" * 100_000,
        b'{"a":' * 50_000,
        orjson.dumps(good).replace(b'"ts":', b'"duration":NaN,"ts":'),
        orjson.dumps(good | {"orig_bytes": -5}),
        orjson.dumps(good | {"resp_bytes": 1e300}),
        orjson.dumps(good | {"ts": 1e18}),
    ]
    absurd = [good | {"ts": 4e9}, good | {"orig_bytes": 1e15, "duration": 3e8}, good | {"ts": 1}]
    worker = cluster.start("--publish-scores", *EAGER, session=None)
    cluster.send(messages[:2000])
    rejected = cluster.send((key, value) for value in unreadable)
    cluster.send((key, orjson.dumps(record)) for record in absurd)
    cluster.send(messages[2000:4000])
    cluster.drained()
    before = cluster.models.live()

    for server, share in (("redis", messages[4000:6000]), ("kafka", messages[6000:])):
        cluster.send(share)
        services.down(server)
        try:
            worker.says(f"waits for {server.title()}")
        finally:
            services.up(server)
        cluster.store.redis.connection_pool.disconnect()
        eventually(lambda: worker.said.count("waits for") == worker.said.count("is back"))
    eventually(lambda: cluster.count("scored") == len(messages) + len(absurd))

    reasons = cluster.read("rejected")
    assert {(each["partition"], each["offset"]) for each in reasons} == set(rejected)
    assert all(each["reason"] for each in reasons)
    scores, counts = (
        pl.DataFrame(cluster.read("scores"), infer_schema_length=None),
        cluster.store.counters(),
    )
    assert scores["score"].is_finite().all() and not scores["score"].has_nulls()
    assert counts["rejected"] == len(unreadable)
    assert counts["withheld"] > 0
    values = [value for _, value in messages]
    values[2000:2000] = map(orjson.dumps, absurd)
    assert counts["learned"] + counts["withheld"] == transitions(values)
    live = cluster.models.live()
    assert live.age < 5 * DAY
    assert live.threshold == before.threshold


@long
def test_work_resumes_within_20_seconds_of_a_kill(cluster, office, model_file):
    cluster.call("init", "--model", model_file, "--partitions", 2)
    messages = zeek_messages(office.attacked[:2000])
    doomed = cluster.start(session=None)
    cluster.send(messages[:1000])
    cluster.drained()
    doomed.kill()
    killed = time.monotonic()
    cluster.start(session=None)
    cluster.send(messages[1000:])
    eventually(lambda: cluster.count("scored") == len(messages), 20 - (time.monotonic() - killed))
    print(f"resumed after {time.monotonic() - killed:.1f} s")


def test_a_redis_that_lost_its_data_is_noticed_and_recovered_from(cluster, office, model_file):
    cluster.call("init", "--model", model_file, "--partitions", 2)
    redis, messages = cluster.store.redis, zeek_messages(office.attacked[:900])
    pattern = cluster.store.key("*")
    copy = {key: redis.dump(key) for key in redis.keys(pattern)}
    cluster.start("--role", "assign")
    cluster.send(messages[:300])
    eventually(
        lambda: cluster.count("read") == 300 and not cluster.status()["lag_by_topic"]["connections"]
    )
    cluster.stop()
    redis.delete(*redis.keys(pattern))
    for key, value in copy.items():
        redis.restore(key, 0, value)
    assert "--recover" in cluster.call("init", check=False).stderr
    cluster.call("init", "--recover")

    # The blocks in flight name a version from before the loss, whose number may be used again.
    worker = cluster.start()
    cluster.send(messages[300:])
    found = cluster.drained()
    assert (found["read"], found["scored"], found["missed_version"]) == (600, 900, 300)
    assert "300 records handled by the live model" in cluster.call("status").stdout
    redis.delete(*redis.keys(pattern))
    worker.fails_with("was emptied")
