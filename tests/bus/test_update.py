import polars as pl
import pytest

from pipeline.bus.agents import update
from pipeline.bus.agents.assign import send_assigned
from pipeline.bus.delivery import blocks, outbox
from pipeline.bus.redis.models import Models
from pipeline.bus.step import MESSAGE_TIME, Batch, Output


@pytest.mark.parametrize("count", [500, update.FEW + 1])
@pytest.mark.parametrize(("scorers", "used"), [(0, 1), (1, 1), (2, 2), (5, 3)])
def test_a_round_is_shared_out_over_one_partition_a_scorer(
    store, trained, office, count, scorers, used
):
    models, assigned, output = Models(store), Output(), Output()
    origins = {"partition": 0, "offset": pl.row_index(), MESSAGE_TIME: 0.0, "backlog": False}
    records = office.attacked[:count].with_columns(**origins)
    send_assigned(models.load(trained), records, store.layout.epoch, assigned)
    [(frame, _)] = assigned.frames["states"]
    updater = update.UpdateAgent(store, models, lambda: scorers)
    updater.step([Batch(0, updater.new_state(0), 0, frames={"states": [frame]})], output)

    shares = {}
    for letter in outbox.encode_output(output, store.layout.partitions, "states:0", (1, 1), None):
        if letter.topic == "trajectories":
            shares.setdefault(letter.partition, []).extend(
                blocks.decode(letter.topic, letter.value)[1]["offset"]
            )
    assert sorted(shares) == list(range(used))
    assert sorted(offset for share in shares.values() for offset in share) == list(range(count))
    assert max(map(len, shares.values())) < 1.6 * count / used


def test_rounds_take_the_partitions_in_turn_so_that_a_backlog_can_be_shared(store, trained, office):
    models, assigned, used = Models(store), Output(), []
    origins = {"partition": 0, "offset": pl.row_index(), MESSAGE_TIME: 0.0, "backlog": False}
    records = office.clean[:50].with_columns(**origins)
    send_assigned(models.load(trained), records, store.layout.epoch, assigned)
    updater = update.UpdateAgent(store, models, lambda: 1)
    batch = Batch(0, updater.new_state(0), 0, frames={"states": [assigned.frames["states"][0][0]]})
    for _ in range(4):
        updater.step([batch], output := Output())
        sent = outbox.encode_output(output, store.layout.partitions, "states:0", (1, 1), None)
        used += {each.partition for each in sent if each.topic == "trajectories"}
    assert used == [0, 1, 2, 0]
