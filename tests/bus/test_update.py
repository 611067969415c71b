import numpy as np
import polars as pl
import pytest

from pipeline.bus.agents import update
from pipeline.bus.agents.assign import send_assigned
from pipeline.bus.delivery import blocks, outbox
from pipeline.bus.redis.models import Models
from pipeline.bus.step import MESSAGE_TIME, Batch, Output
from pipeline.signals.observations import ENTITIES


def entity_rows(updater):
    """The whole table, used or not, which a claim of no keys hands out."""
    return updater.tracker().claim(ENTITIES, np.empty(0, np.uint64), np.empty(0, np.uint8)).rows


@pytest.mark.parametrize(("scorers", "used"), [(0, 1), (1, 1), (2, 2), (5, 3)])
def test_a_round_is_shared_out_over_one_partition_a_scorer(store, trained, office, scorers, used):
    count = 500
    models, assigned, output = Models(store), Output(), Output()
    origins = {"partition": 0, "offset": pl.row_index(), MESSAGE_TIME: 0.0, "backlog": False}
    records = office.attacked[:count].with_columns(**origins)
    send_assigned(models.load(trained), records, store.layout, assigned)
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
    send_assigned(models.load(trained), records, store.layout, assigned)
    updater = update.UpdateAgent(store, models, lambda: 1)
    batch = Batch(0, updater.new_state(0), 0, frames={"states": [assigned.frames["states"][0][0]]})
    for _ in range(4):
        updater.step([batch], output := Output())
        sent = outbox.encode_output(output, store.layout.partitions, "states:0", (1, 1), None)
        used += {each.partition for each in sent if each.topic == "trajectories"}
    assert used == [0, 1, 2, 0]


def test_a_worker_that_is_left_with_one_partition_keeps_its_rows_in_more_room(
    store, trained, office
):
    models, assigned = Models(store), Output()
    origins = {"partition": 0, "offset": pl.row_index(), MESSAGE_TIME: 0.0, "backlog": False}
    records = office.clean[:2000].with_columns(**origins)
    send_assigned(models.load(trained), records, store.layout, assigned)
    [(frame, _)], used = assigned.frames["states"], store.layout.partitions["states"]
    first, successor = (update.UpdateAgent(store, models, lambda: 1) for _ in range(2))
    first.own(frozenset(range(used)))
    state = first.new_state(0)
    first.step([Batch(0, state, 0, frames={"states": [frame]})], Output())
    assert state.changes() is None  # it has begun anew with the loaded model
    journal = [state.dump()]

    first.own(frozenset([0]))
    own = frame.filter(pl.col("shard") % used == 0)
    first.step([Batch(0, state, 0, frames={"states": [own]})], Output())
    journal.append(state.changes())
    successor.own(frozenset(range(used)))
    taken_over = successor.new_state(0)
    for entry in journal:
        taken_over.apply(entry)
    for worker in (first, successor):
        rows = entity_rows(worker)
        held = rows[rows["hits"] > 0][["key", "number"]].tolist()
        assert dict(held) == {key: 2 * rows - 1 for key, rows in own["key"].value_counts().rows()}
    sizes = (len(entity_rows(worker)) for worker in (first, successor))
    assert next(sizes) == pytest.approx(next(sizes), rel=0.01)
