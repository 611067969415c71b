from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

from pipeline.bus.delivery import blocks, outbox
from pipeline.bus.delivery.partitions import BlockPartition
from pipeline.bus.kafka.fetches import Fetched
from pipeline.bus.redis.store import Claim, Progress
from pipeline.bus.step import Agent, Output
from pipeline.errors import RarepathError

HEADER = blocks.Header("states", "connections:3", [1, 2, 3], 4.5)


def block(frame):
    [body] = blocks.split(frame)
    return blocks.encode(HEADER, body)


def test_rows_reach_their_partitions_in_order_and_in_blocks_that_fit():
    chance = np.random.default_rng(0)
    frame = pl.DataFrame(
        {"n": range(9000), "noise": [chance.bytes(size).hex() for size in range(900)] * 10}
    )
    output = Output()
    for half in frame.iter_slices(4500):
        output.send("states", half, half["n"] - 10)
    output.publish("alerts", [(b"id", b"{}"), (None, b"[]")])
    letters = outbox.encode_output(output, {"states": 2}, "connections:0", (7, 8), 1.5)
    assert outbox.unpack(outbox.pack(letters)) == letters
    assert max(len(letter.value) for letter in letters) < 1_000_000
    for partition in (0, 1):
        headers, frames = zip(
            *(
                blocks.decode("states", letter.value)
                for letter in letters
                if letter.partition == partition
            ),
            strict=True,
        )
        assert len(frames) > 1
        assert pl.concat(frames).equals(frame.gather_every(2, partition))
        assert [tuple(h.number) for h in headers] == sorted({tuple(h.number) for h in headers})
        assert [h.watermark for h in headers] == [None] * (len(headers) - 1) + [1.5]
    ordered_batches = list(outbox.ordered_batches(letters))
    assert sum(map(len, ordered_batches)) == len(letters)
    assert all([letter.partition for letter in wave].count(0) <= 1 for wave in ordered_batches)


def test_what_no_broker_would_take_is_counted_and_the_rest_is_sent():
    huge, output = np.random.default_rng(0).bytes(1_100_000), Output()
    output.send("states", pl.DataFrame({"value": [b"a", huge, b"b"]}))
    output.publish("rejected", [(None, huge)])
    letters = outbox.encode_output(output, {"states": 1}, "connections:0", (1, 1), None)
    assert [blocks.decode("states", letter.value)[1].item() for letter in letters] == [b"a", b"b"]
    assert output.increments["counters"] == {"oversized": 2}


def test_a_block_tells_its_size_in_memory():
    message = block(pl.DataFrame({"flood": np.zeros(100_000)}))
    assert len(message) < 20_000
    assert blocks.size_in_memory(message) == 800_000
    assert blocks.decode("states", message)[0] == HEADER


def test_a_frame_whose_columns_were_compressed_one_by_one_is_still_read():
    frame = pl.DataFrame({"n": range(100), "text": "the same"})
    assert blocks.unpack(frame.write_ipc_stream(None, compression="lz4").getvalue()).equals(frame)


def test_a_newer_block_is_refused():
    with pytest.raises(RarepathError, match="upgrade"):
        blocks.decode(
            "states", b"RPB" + bytes([blocks.VERSION + 1]) + block(pl.DataFrame({"n": [1]}))[4:]
        )


@pytest.mark.parametrize("length", [0, 3, 14, 40, 120, -20])
def test_a_cut_block_is_no_block(length):
    with pytest.raises(blocks.NotABlockError):
        blocks.decode("states", block(pl.DataFrame({"n": range(100)}))[:length])


def test_a_block_that_is_cut_again_arrives_once_whether_or_not_it_had_arrived_whole():
    output, frame = Output(), pl.DataFrame({"n": range(5000)})
    output.send("trajectories", frame)
    output.send("suspects", frame)
    whole = outbox.encode_output(output, {"trajectories": 1}, "states:0", (1, 1), None)
    pieces = list(outbox.cut_to(whole, 5000))
    assert len(pieces) > 2
    assert max(piece.size for piece in pieces) <= 5000
    for sent in (pieces, whole[:1] + pieces, pieces[:2] + pieces):
        agent, claim = Agent("trajectories", None), Claim("", "", 0, Progress())
        partition = BlockPartition(agent, 0, claim, [])
        messages = [SimpleNamespace(offset=n, value=each.value) for n, each in enumerate(sent)]
        partition.add(Fetched(0, len(sent), messages), 0, Output())
        frames = partition.take(0, 0).frames
        assert [pl.concat(frames[name]).equals(frame) for name in output.frames] == [True] * 2
