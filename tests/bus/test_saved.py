from collections import Counter
from pathlib import Path

import polars as pl
import pytest

from pipeline.alerts.settings import AlertSettings
from pipeline.bus.delivery import blocks
from pipeline.bus.redis import store
from pipeline.bus.redis.allow_store import RedisAllowStore
from pipeline.detector.alerting import Alerter
from tests.bus.rig import eventually
from tests.bus.saved import restore

SAMPLES = sorted(Path(__file__).with_name("samples").glob("*.zip"))


def test_every_format_of_blocks_has_a_sample():
    assert {int(sample.stem) for sample in SAMPLES} == set(range(1, blocks.VERSION + 1))


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.stem)
def test_a_worker_goes_on_from_a_saved_namespace(cluster, sample):
    cluster.call("init", "--partitions", 1)
    rows, in_flight = Counter(), 0
    for topic, block in restore(cluster, sample):
        header, frame = blocks.decode(topic, block)
        rows[topic] += len(frame)
        if header.type == "suspects":
            in_flight += frame["flagged"].sum()
        elif header.type == "flagged":
            in_flight += frame.filter(pl.col("score") >= 1)["number"].n_unique()
    del cluster.store  # it has the layout from before
    before, hits = cluster.status(), cluster.store.counters("hits")
    transitions = Counter(cluster.store.counters("transitions"))
    grouper = Alerter(AlertSettings())
    for entry in cluster.store.redis.lrange(cluster.store.key("state:flagged:0"), 0, -1):
        grouper.apply(entry)
    (scan,) = (a["rarepath"] for a in grouper.flush(0) if a["rule"]["name"] == "scan")
    cluster.environment["RAREPATH_UPDATE_EVERY"] = "0"
    cluster.start("--refresh", 1)
    found = cluster.drained()

    assert len(rows) == 4
    assert found["scored"] - before["scored"] == rows["states"] + rows["trajectories"]
    # Entities are remembered, or their first records would bring no transition.
    # From format 2 on, their connections are remembered too, and these blocks repeat them.
    counted = [each["learned"] + each["withheld"] + each["duplicates"] for each in (before, found)]
    assert counted[1] - counted[0] == rows["states"]
    added = Counter(cluster.store.counters("transitions"))
    added.subtract(transitions)
    assert min(added.values()) >= 0
    assert added.total() == found["learned"] - before["learned"]
    assert (found["missed_version"], found["unreadable_blocks"]) == (0, 0)

    # The alert that was open goes on under its id, with the records that were on their way.
    revisions = [alert["rarepath"] for alert in cluster.read("alerts")]
    assert {each["alert_id"] for each in revisions} == {scan["alert_id"]}
    assert all(each["revision"] > 1 and each["status"] != "open" for each in revisions)
    assert max(each["count"] for each in revisions) - scan["count"] >= in_flight > 100
    eventually(lambda: cluster.models.live().version > before["model"]["version"])
    [rule] = RedisAllowStore(cluster.store).load().rules
    assert rule.reason == "time"
    assert cluster.store.counters("hits")[rule.id] >= hits[rule.id]
    assert int(cluster.store.redis.hget(cluster.store.key("layout"), "version")) == store.VERSION
