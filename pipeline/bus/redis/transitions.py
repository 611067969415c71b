"""The exact transition counts in Redis: a hash from `SOURCE>TARGET`, under the original ids."""

from collections import Counter
from heapq import nsmallest

import orjson

from pipeline.bus.redis.store import Store
from pipeline.bus.step import Output
from pipeline.markov import TransitionCounts

TRANSITIONS = "transitions"
TAKEN = "folded"  # the counts as the live version took them in, as JSON
MAX_COUNTED = 100_000  # edges


def count_transitions(counts: TransitionCounts, output: Output) -> None:
    edges = zip(counts.source.tolist(), counts.target.tolist(), counts.count.tolist(), strict=True)
    output.increment(TRANSITIONS, {f"{source}>{target}": int(n) for source, target, n in edges})


def take_transitions(store: Store, output: Output) -> TransitionCounts:
    """What was counted since the last call that was committed.

    When there are too many edges, the rarer half is taken off. The model has them by then.
    """
    counted = Counter(store.counters(TRANSITIONS))
    new = counted - Counter(orjson.loads(store.get(TAKEN) or b"{}"))
    if len(counted) > MAX_COUNTED:
        rare = nsmallest(len(counted) - MAX_COUNTED // 2, counted, key=counted.__getitem__)
        retired = {edge: -counted.pop(edge) for edge in rare}
        output.increment(TRANSITIONS, retired)
        output.count(retired_transitions=-sum(retired.values()))
    output.set(TAKEN, orjson.dumps(counted))
    ends = [int(state) for edge in new for state in edge.split(">")]
    return TransitionCounts.of(ends[::2], ends[1::2], [*new.values()])
