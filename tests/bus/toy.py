"""A worker of a toy pipeline, whose results show any record lost, repeated or out of order.

A message is "ENTITY N", where N counts that entity's records from 0. `assign` passes it on to the
entity's partition, and `update` checks N against its own count.

    python -m tests.bus.toy ROLE[,ROLE][,audit] [the options of tests.bus.faulty]
"""

import logging
import sys
from collections import Counter
from dataclasses import replace

import orjson
import polars as pl

from pipeline.bus.operations.worker import Worker
from pipeline.bus.redis.connection import redis_client
from pipeline.bus.redis.store import Store
from pipeline.bus.settings import BusSettings
from pipeline.bus.step import MESSAGE_TIME, Agent, received
from pipeline.bus.topics import INPUT, ROLE_OF
from pipeline.errors import RarepathError
from tests.bus.faulty import tampered


class Tally:
    def __init__(self):
        self.counts, self.changed = Counter(), set()

    def dump(self):
        return orjson.dumps(list(self.counts.items()))

    def changes(self):
        changed, self.changed = self.changed, set()
        return orjson.dumps([(e, self.counts[e]) for e in changed]) if changed else b""

    def apply(self, data):
        for entity, count in orjson.loads(data):
            self.counts[entity] = count


def assign(batches, output):
    for batch in batches:
        rows = [message.value.split() for message in batch.messages]
        entities = pl.Series([int(row[0]) for row in rows])
        numbers = [int(row[1]) for row in rows]
        frame = pl.DataFrame({"entity": entities, "n": numbers, MESSAGE_TIME: batch.times})
        output.send("states", frame, entities)
        output.count(read=frame.height)


def update(batches, output):
    for batch in batches:
        tally = batch.state
        for frame in batch.frames["states"]:
            disorder, rows = 0, frame.select("entity", "n").rows()
            for entity, number in rows:
                disorder += number != tally.counts[entity]
                tally.counts[entity] += 1
                tally.changed.add(entity)
            output.count(counted=frame.height, disorder=disorder)
            output.increment("totals", Counter(map(str, frame["entity"])))
            output.publish("scores", ((b"%d" % e, orjson.dumps({"n": n})) for e, n in rows))


def audit(batches, output):
    output.count(audited=sum(map(len, received(batches, "audit"))))


def add_auditor():
    """As a later release would: a topic, its agent, and blocks for it from `update`."""

    def update_and_tell(batches, output):
        update(batches, output)
        for frame in received(batches, "states"):
            output.send("audit", frame, frame["entity"])

    ROLE_OF["audit"] = "update"
    AGENTS[1:2] = replace(AGENTS[1], step=update_and_tell), Agent("audit", audit)


def clock(batches, output):
    output.set("tick", str(batches[0].now).encode())


AGENTS = [
    Agent(INPUT, assign),
    Agent("states", update, lambda _: Tally(), merge=True),
    Agent("samples", clock, tick=0.5),
]


def main():
    [roles] = tampered(sys.argv[1:])
    if "audit" in roles:
        add_auditor()
    logging.basicConfig(level=logging.INFO)
    agents = [agent for agent in AGENTS if ROLE_OF[agent.topic] in roles]
    try:
        settings = BusSettings.load()
        with redis_client(settings) as redis:
            Worker(Store(redis, settings), agents).run()
    except RarepathError as error:
        sys.exit(f"toy: {error}")


if __name__ == "__main__":
    main()
