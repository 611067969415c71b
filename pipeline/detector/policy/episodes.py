"""Episodes: the suspect records of one behaviour. An alert takes its id from its episode.

Flagged records reach the grouper from several scorers, out of order, so only `update` can say
where a behaviour began. An entity may have several episodes at once:

- one for each peer with which it does something specific, such as a beacon or an upload;
- one for its reach into the network: its scans and its lateral hops;
- one for whatever else is odd. A specific behaviour that begins that way takes this one over.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.arrays import Flags, Floats, Integers
from pipeline.compiled import compiled
from pipeline.keys import Keys, mix
from pipeline.signals.observations import CHANNELS, ENTITIES, Column, Observations, Rows, State

QUIET = 3600.0  # seconds without a suspect record that close an alert, at least
RETURNS = 4 * 86_400.0  # seconds in which a specific behaviour keeps its id: a long weekend
RECURS = 26 * 3600.0  # the same for oddness with one peer: a daily job
TAKEN_OVER = 900.0  # seconds after its last odd record, in which a scan takes an episode over

# What a suspect record shows.
NOTHING, VAGUE, WITH_PEER, HOP, SCAN = range(5)


def _columns(prefix: str = "") -> list[Column]:
    """The number and the clock of its first record, and when it ends if nothing follows."""
    times = (Column(prefix + name, "f8", default=-np.inf) for name in ("began", "ends"))
    return [Column(f"{prefix}episode", "i8"), *times]


PEERS = State("episodes", _columns(), rows_per_shard=1024)
EPISODES = (
    State(ENTITIES, [*_columns(), Column("odd_peer", "u8")]),
    State(ENTITIES, [*_columns("reach_"), Column("scanning", "u1")]),
    State(CHANNELS, [Column("in_episode", "u1")]),
    PEERS,
)


class Episodes(NamedTuple):
    ids: Keys  # 0 for a record that is in none
    ends: Floats  # if nothing follows


def episodes(
    seen: Observations, shown: NDArray[np.uint8], subjects: Keys, quiet: Floats, recurs: float
) -> Episodes:
    """`subjects` stand in for peers where they are not 0. Oddness with the same peer goes on with
    its episode for `recurs` seconds after that has ended."""
    # Whoever floods or guesses from outside, it is one attack on that port.
    peers = np.where(seen.inbound, mix(seen.key, seen.port), seen.peer)
    peers = np.where(subjects != 0, subjects, peers)
    with_peer = _with_peer(*seen.channels, shown)
    claimed = seen.claim(PEERS.table, peers[with_peer], seen.shard[with_peer])
    firsts, began, ends = _stamp(
        *seen.entities, *claimed, with_peer, shown, peers, seen.number, seen.clock, quiet, recurs
    )
    return Episodes(mix(seen.key, firsts, began.view(np.int64)) * (shown != NOTHING), ends)


@compiled
def _with_peer(channels: Rows, slots: Integers, fresh: Flags, shown: NDArray[np.uint8]) -> Flags:
    """The records that may belong to an episode with their peer. KDD rows have no channels."""
    with_peer = np.zeros(len(shown), np.bool_)
    for record in range(len(slots)):
        channel = channels[slots[record]]
        specific = shown[record] == WITH_PEER or shown[record] == HOP
        channel["in_episode"] = specific or (channel["in_episode"] and not fresh[record])
        with_peer[record] = specific or (shown[record] == VAGUE and channel["in_episode"])
    return with_peer


@compiled
def _stamp(
    entities: Rows,
    slots: Integers,
    fresh: Flags,
    pairs: Rows,
    pair_slots: Integers,
    fresh_pairs: Flags,
    with_peer: Flags,
    shown: NDArray[np.uint8],
    peers: Keys,
    numbers: Integers,
    clocks: Floats,
    quiet: Floats,
    recurs: float,
) -> tuple[Integers, Floats, Floats]:
    firsts, began, ends = np.zeros(len(slots), np.int64), np.zeros(len(slots)), np.zeros(len(slots))
    nth = 0
    for record in range(len(slots)):
        entity, clock, kind = entities[slots[record]], clocks[record], shown[record]
        if fresh[record]:
            entity["ends"] = entity["reach_ends"] = -np.inf
        if kind == NOTHING:
            continue
        first, start, end = numbers[record], clock, clock + max(QUIET, quiet[record])
        odd = entity["began"] - QUIET <= clock <= entity["ends"]
        if kind == VAGUE and entity["odd_peer"] == peers[record]:
            odd = entity["began"] - QUIET <= clock <= entity["ends"] + recurs
        reaching = entity["reach_began"] - QUIET <= clock <= entity["reach_ends"]
        own = False  # it goes on with an episode that it has with this peer
        if with_peer[record]:
            pair = pairs[pair_slots[nth]]
            waits = 0.0 if kind == VAGUE else RETURNS
            own = not fresh_pairs[nth] and pair["began"] - RETURNS <= clock <= pair["ends"] + waits
            if fresh_pairs[nth]:
                pair["ends"] = -np.inf
            if own:
                first, start, end = pair["episode"], pair["began"], max(end, pair["ends"])

        returns = entity["reach_began"] - RETURNS <= clock <= entity["reach_ends"] + RETURNS
        scans = kind == SCAN or (kind == VAGUE and reaching and entity["scanning"])
        if own:
            pass
        elif (reaching and (scans or kind == HOP)) or (scans and returns and entity["scanning"]):
            first, start = entity["reach_episode"], entity["reach_began"]
            end = max(end, entity["reach_ends"])
        elif odd and kind == VAGUE:
            first, start, end = entity["episode"], entity["began"], max(end, entity["ends"])
        elif odd:
            recent = clock <= entity["ends"] - QUIET + TAKEN_OVER
            same_peer = entity["odd_peer"] == peers[record] or entity["odd_peer"] == 0
            if same_peer or (kind == SCAN and recent):
                first, start, entity["ends"] = entity["episode"], entity["began"], -np.inf

        if kind == SCAN or (kind == HOP and not own):
            entity["scanning"] = kind == SCAN or (reaching and entity["scanning"])
            entity["reach_episode"], entity["reach_began"], entity["reach_ends"] = first, start, end
        elif kind == VAGUE and not own and not scans:
            entity["episode"], entity["began"], entity["ends"] = first, start, end
            entity["odd_peer"] = peers[record]
        if with_peer[record]:
            if own or kind != VAGUE:
                pair = pairs[pair_slots[nth]]
                pair["episode"], pair["began"], pair["ends"] = first, start, end
            nth += 1
        firsts[record], began[record], ends[record] = first, start, end
    return firsts, began, ends
