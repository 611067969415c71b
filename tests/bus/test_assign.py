from types import SimpleNamespace

import numpy as np
import pytest

from pipeline.bus.agents.assign import AssignAgent
from pipeline.bus.redis.models import Models
from pipeline.bus.step import Batch, Output
from tests.bus.rig import zeek_messages


@pytest.mark.parametrize(
    ("rekeyed", "needs_merging"),
    [({}, False), ({7: None}, True), ({7: b"sensor-east"}, True)],
)
def test_a_round_skips_the_merge_only_if_every_key_is_its_entity(
    store, trained, office, rekeyed, needs_merging
):
    models, output = Models(store), Output()
    models.load(trained)
    messages = [
        SimpleNamespace(offset=offset, key=rekeyed.get(offset, key), value=value)
        for offset, (key, value) in enumerate([(None, b"?"), *zeek_messages(office.clean[:20])])
    ]
    AssignAgent(store, models, 0).step([Batch(0, None, 0, messages, np.zeros(21))], output)
    assert output.needs_merging == needs_merging
