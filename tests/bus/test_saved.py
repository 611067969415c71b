from collections import Counter
from pathlib import Path

import pytest

from pipeline.bus.delivery import blocks
from pipeline.bus.redis import store
from tests.bus.rig import eventually
from tests.bus.saved import restore

SAMPLES = sorted(Path(__file__).with_name("samples").glob("*.zip"))


def test_the_present_layout_has_a_sample():
    assert str(store.VERSION) in [sample.stem for sample in SAMPLES]


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.stem)
def test_a_worker_goes_on_from_a_saved_namespace(cluster, sample):
    cluster.call("init", "--partitions", 1)
    rows = Counter()
    for topic, block in restore(cluster, sample):
        rows[topic] += len(blocks.decode(block)[1])
    del cluster.store  # it has the layout from before
    before = cluster.status()
    cluster.environment["RAREPATH_CLOSE_AFTER"] = "1"
    cluster.start("--refresh", 1)
    found = cluster.drained()

    assert len(rows) == 4
    assert found["scored"] - before["scored"] == rows["states"] + rows["trajectories"]
    # Entities are remembered, or their first records would bring no transition.
    counted = [each["learned"] + each["withheld"] for each in (before, found)]
    assert counted[1] - counted[0] == rows["states"]
    assert found["missed_version"] == 0
    assert eventually(lambda: cluster.read("alerts"))[0]["rarepath"]["revision"] > 1
    eventually(lambda: cluster.models.live().version > before["model"]["version"])
    assert "port 123" in cluster.call("allow", "list").stdout
