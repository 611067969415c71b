"""A baseline: a Quix Streams application that only decodes JSON. It prints its steady rate."""

import os
import time
from itertools import count

from quixstreams import Application

SKIPPED, TIMED = 20_000, 400_000  # messages

app = Application(
    os.environ["RAREPATH_KAFKA"],
    consumer_group=f"quix{os.getpid()}",
    auto_offset_reset="earliest",
    auto_create_topics=False,
    loglevel="ERROR",
)
topic = app.topic(os.environ["RAREPATH_NAMESPACE"] + ".connections", value_deserializer="json")
indexes, times = count(), []


def decoded(record):
    assert record["ts"]
    if next(indexes) in (SKIPPED, SKIPPED + TIMED):
        times.append(time.perf_counter())
        if len(times) == 2:
            print(TIMED / (times[1] - times[0]), flush=True)
            os._exit(0)


if __name__ == "__main__":
    app.dataframe(topic).update(decoded)
    app.run()
