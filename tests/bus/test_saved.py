from collections import Counter
from pathlib import Path

import pytest

from pipeline.bus.delivery import blocks
from pipeline.bus.redis import store
from pipeline.bus.redis.allow_store import RedisAllowStore
from tests.bus.rig import eventually
from tests.bus.saved import restore

SAMPLES = sorted(Path(__file__).with_name("samples").glob("*.zip"))


def test_every_earlier_layout_has_a_sample():
    assert set(range(1, store.VERSION)) <= {int(sample.stem) for sample in SAMPLES}


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.stem)
def test_a_worker_goes_on_from_a_saved_namespace(cluster, sample):
    cluster.call("init", "--partitions", 1)
    rows, episodes = Counter(), set()
    for topic, block in restore(cluster, sample):
        frame = blocks.decode(topic, block)[1]
        rows[topic] += len(frame)
        if topic == "flagged":
            episodes |= {f"{episode:016x}" for episode in frame["episode"]}
    del cluster.store  # it has the layout from before
    before, hits = cluster.status(), cluster.store.counters("hits")
    transitions = Counter(cluster.store.counters("transitions"))
    cluster.environment["RAREPATH_CLOSE_AFTER"] = "1"
    cluster.start("--refresh", 1)
    found = cluster.drained()

    assert len(rows) == 4
    assert found["scored"] - before["scored"] == rows["states"] + rows["trajectories"]
    # Entities are remembered, or their first records would bring no transition.
    counted = [each["learned"] + each["withheld"] for each in (before, found)]
    assert counted[1] - counted[0] == rows["states"]
    added = Counter(cluster.store.counters("transitions"))
    added.subtract(transitions)
    assert min(added.values()) >= 0
    assert added.total() == found["learned"] - before["learned"]
    assert (found["missed_version"], found["unreadable_blocks"]) == (0, 0)

    def revisions():
        ours = (alert["rarepath"] for alert in cluster.read("alerts"))
        return [each for each in ours if each["alert_id"] in episodes]

    # The alert that was open goes on under its id, and is not opened again.
    assert all(each["revision"] > 1 and each["status"] != "open" for each in eventually(revisions))
    eventually(lambda: cluster.models.live().version > before["model"]["version"])
    [rule] = RedisAllowStore(cluster.store).load().rules
    assert rule.reason == "time"
    assert cluster.store.counters("hits")[rule.id] >= hits[rule.id]
    assert int(cluster.store.redis.hget(cluster.store.key("layout"), "version")) == store.VERSION
