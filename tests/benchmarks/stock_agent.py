"""The baseline: a stock Faust agent that only decodes JSON. It prints its steady rate and ends."""

import os
import sys
import time

import faust

SKIPPED, TIMED = 10_000, 60_000  # messages

app = faust.App(
    f"stock{os.getpid()}",
    broker="kafka://" + os.environ["RAREPATH_KAFKA"],
    topic_allow_declare=False,
    topic_disable_leader=True,
    web_enabled=False,
)


@app.agent(app.topic(os.environ["RAREPATH_NAMESPACE"] + ".connections", key_serializer="raw"))
async def decode(records):
    async for index, record in records.enumerate():
        assert record["ts"]
        if index == SKIPPED:
            began = time.perf_counter()
        elif index == SKIPPED + TIMED:
            print(TIMED / (time.perf_counter() - began), file=sys.stderr, flush=True)
            os._exit(0)


if __name__ == "__main__":
    app.main()
