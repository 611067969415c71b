"""What a signal is given: a batch of records, the model, and its rows of stored state."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pipeline.arrays import Flags, Floats, Integers
from pipeline.hsmm import Hsmm
from pipeline.keys import Keys
from pipeline.markov import TrajectoryScorer
from pipeline.relations import Familiarity, Relations

Rows = NDArray[Any]  # a structured array
Windows = NDArray[np.int32]  # (records, hops + 1) states, newest last, padded on the left

# The shared tables. A channel is one entity, one peer and one port.
ENTITIES, CHANNELS = "entities", "channels"


class Column(NamedTuple):
    name: str
    dtype: str
    shape: tuple[int, ...] = ()
    default: float = 0  # for rows that were stored before the column existed


class State(NamedTuple):
    """Columns in a table. The names of both are stored, so a new name starts from the default."""

    table: str
    columns: list[Column]
    rows_per_shard: int = 0  # given by the table's owner alone; all are scaled to the memory


class Claimed(NamedTuple):
    """Rows of a table. Go through them in order: within a batch, two keys may take one slot."""

    rows: Rows
    slots: Integers  # each record's row
    fresh: Flags  # its key was not there: the row holds another key's values, so reset them


@dataclass(frozen=True)
class Durations:
    """The HSMM, whose symbols are the states that there were when it was trained."""

    hsmm: Hsmm
    states: Integers  # ascending
    version: int  # of the model that first had it; filters from another version start anew

    def symbols(self, states: Integers) -> Integers:
        """Each state's symbol, or -1 for a newer state."""
        places = np.searchsorted(self.states, states)
        return np.where(self.states.take(places, mode="clip") == states, places, -1)


class ModelView(Protocol):
    """What signals read of the model, which describes each member."""

    @property
    def hops(self) -> int: ...
    @property
    def phi(self) -> float: ...
    @property
    def durations(self) -> Durations: ...
    @property
    def scorer(self) -> TrajectoryScorer: ...
    @property
    def hop_surprises(self) -> NDArray[np.float32]: ...
    @property
    def relations(self) -> Relations: ...
    def window_rows(self, windows: Windows) -> Windows: ...
    def current_windows(self, windows: Windows) -> Integers: ...


@dataclass(frozen=True)
class Traits:
    """What `fit` and `weigh` know of each record beside its measures. Training keeps them all."""

    key: Keys  # of its entity
    port: Keys  # of its protocol and port
    clock: Floats  # its entity's, in seconds
    context: NDArray[np.int32]  # the place of its state among the model's contexts
    internal: Flags
    inbound: Flags
    multicast: Flags  # or broadcast
    login: Flags  # on a port that takes a password
    opens: Flags  # the first row of its connection; later ones only add bytes and time
    modelled: Flags  # the row that stands for its connection in the sequence of states
    familiar: Familiarity  # what the memory of relations knows of its client and server


@dataclass(frozen=True)
class Observations(Traits):
    """What `measure` knows. Times are in seconds, and are NaN for KDD rows."""

    model: ModelView
    records: pl.DataFrame  # as `assign` left them, but at distance 0 if not modelled
    shard: NDArray[np.uint8]
    state: Integers
    number: Integers  # within its entity, from 0
    step: Integers  # the modelled rows that its entity had before
    window: Windows
    start: Floats
    end: Floats
    elapsed: Floats  # how far it moved its entity's clock
    unanswered: Flags  # of the rows that open a connection
    administration: Flags  # on a port through which one machine runs commands on another
    housekeeping: Flags  # on a port that machines use on a timer by design, such as NTP's
    service_port: Flags  # on a port that services use, as opposed to one that was negotiated
    peer: Keys  # of its entity and peer
    duplicate: Flags  # it repeats an earlier row
    sent: Floats  # bytes that no earlier row of its connection gave
    received: Floats
    sent_in_all: Floats  # by its connection so far
    received_in_all: Floats
    lasted: Floats  # its connection, so far
    entities: Claimed
    channels: Claimed  # empty for KDD rows, as are the next three
    latest_start: Floats  # of any connection on its channel
    silence: Floats  # since its channel's last connection began; infinite on a new channel
    connections: Floats  # on its channel so far
    evicted: int  # entities and channels in the batch that a full table had just forgotten
    # Rows of a signal's own table, given the table's name, keys, and the shard of each key.
    claim: Callable[[str, Keys, NDArray[np.uint8]], Claimed]
