"""What a signal is given: a batch of records, and its rows of stored state."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pipeline.arrays import Flags, Floats, Integers
from pipeline.keys import Keys
from pipeline.relations import Familiarity

Rows = NDArray[Any]  # a structured array

# The tables that signals share. A channel is one entity, one peer and one port.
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
class Observations:
    """One value for each record. Times are in seconds, and are NaN for KDD rows."""

    records: pl.DataFrame  # in which a lookup's `peer` is its domain
    familiar: Familiarity  # what the memory of relations knows of its client and server
    key: Keys  # of its entity
    shard: NDArray[np.uint8]
    peer: Keys
    pair: Keys  # of its entity and its peer
    port: Keys  # of its protocol and port; all lookups share one
    number: Integers  # its place among its entity's records, from 0
    clock: Floats  # the time that its entity has reached
    elapsed: Floats  # how far it moved that clock
    start: Floats
    end: Floats

    internal: Flags  # a lookup of a public name is not, whichever resolver it asks
    inbound: Flags
    multicast: Flags  # Broadcast counts as multicast.
    lookup: Flags
    public_lookup: Flags  # a lookup of a name under a public domain
    has_domain: Flags  # the logs name its server
    unconfirmed: Flags  # only the client says that its server has that name
    is_named: Flags  # its peer has a name that not only the client vouches for
    standing: NDArray[np.uint8]  # of an outside peer, as one of STANDING_CODES
    # Of the name that a lookup asks for: its key, that of its first two labels, and its length
    # before the domain.
    name: Keys
    name_stem: Keys
    name_length: Floats
    icmp: Flags
    udp: Flags
    incidental: Flags  # its source contacted nobody of its own accord, as with an ICMP error
    allowed: Flags  # by a rule of the user's that holds whatever the flow shows
    unanswered: Flags  # true only of a row that opens a connection
    login: Flags  # on a port that takes a password
    polled_login: Flags  # on such a port whose clients log in again and again by design
    risky_port: Flags  # on a port for logins, files or mail
    administration: Flags  # on a port through which one machine runs commands on another
    housekeeping: Flags  # on a port that machines use on a timer by design, such as NTP's
    service_port: Flags  # on a port that services use, as opposed to one that was negotiated

    opens: Flags  # the first row of its connection; later ones only add bytes and time
    modelled: Flags  # the row that stands for its connection in the sequence of states
    duplicate: Flags  # it repeats an earlier row
    sent: Floats  # bytes that no earlier row of its connection gave
    received: Floats
    sent_in_all: Floats  # by its connection so far
    received_in_all: Floats
    lasted: Floats  # seconds for which its connection has been open

    entities: Claimed
    channels: Claimed  # empty for KDD rows, as are the next four
    first_start: Floats  # when the first connection on its channel began
    latest_start: Floats
    silence: Floats  # since its channel's last connection began; infinite on a new channel
    connections: Floats  # on its channel so far
    evicted: int  # entities and channels in the batch that a full table had just forgotten
    # Rows of a signal's own table, given the table's name, keys, and the shard of each key.
    claim: Callable[[str, Keys, NDArray[np.uint8]], Claimed]

    def __len__(self) -> int:
        return len(self.key)

    @cached_property
    def outward(self) -> Flags:
        """The host called a peer outside, or looked up a public name."""
        return ~(self.internal | self.inbound | self.multicast)

    @cached_property
    def is_real(self) -> Floats:
        """How sure it is that the two ends talked. One row with no exchange in it may be a stray
        packet, or have a mangled address."""
        exchanged = (self.sent_in_all > 0) & (self.received_in_all > 0)
        return np.where(exchanged, 1.0, 1 - 1 / np.maximum(self.connections, 1) ** 2)

    @cached_property
    def calls(self) -> Flags:
        """The row opens a connection to one peer. Lookups are no calls."""
        return self.opens & ~(self.lookup | self.multicast)
