"""Everything that is measured of flows without a model of states. A hunt has only these."""

from typing import NamedTuple

import numpy as np

from pipeline.arrays import Floats
from pipeline.durations import DAY
from pipeline.signals import lookups, pace, rhythm, spread, volume
from pipeline.signals.fading import fading_sums
from pipeline.signals.observations import ENTITIES, Column, Observations, State

_PEERS = State(ENTITIES, [Column("met_peers", "f4"), Column("unnamed_peers", "f4")])
TABLES = (*rhythm.TABLES, *volume.TABLES, *lookups.TABLES, *pace.TABLES, *spread.TABLES, _PEERS)


class Behaviour(NamedTuple):
    rhythm: rhythm.Rhythm
    volume: volume.Volume
    lookups: lookups.Lookups
    pace: pace.Pace
    spread: spread.Spread
    unnamed_share: Floats  # the share of the host's recent outside peers that have no name

    @property
    def levels(self) -> dict[str, Floats]:
        """The measures of which the memory of relations keeps the highest."""
        return {
            "pace": self.pace.pace,
            "logins": self.pace.logins,
            "rhythm": self.rhythm.rhythm,
            "slots": self.rhythm.slots,
            "uploaded": self.volume.uploaded,
            "transferred": self.volume.sent + self.volume.received,
            "lasted": self.volume.held,
            "name_bytes": self.lookups.name_bytes,
            "unresolved": self.lookups.unresolved,
            "fan_out": self.spread.fan_out,
        }


def measure(seen: Observations) -> Behaviour:
    """Move the signals' state on by these records. Where batches are cut changes nothing."""
    pairs = volume.Pairs.of(seen)
    paces = pace.measure(seen)
    return Behaviour(
        rhythm.measure(seen),
        volume.measure(seen, pairs),
        lookups.measure(seen, pairs),
        paces,
        spread.measure(seen, paces, pairs),
        _unnamed_share(seen),
    )


def _unnamed_share(seen: Observations) -> Floats:
    met = seen.calls & seen.outward & np.isinf(seen.silence)
    unnamed = met & ~seen.has_domain
    peers = fading_sums(seen.entities, "met_peers", met, seen.elapsed, DAY)
    nameless = fading_sums(seen.entities, "unnamed_peers", unnamed, seen.elapsed, DAY)
    return (nameless + 1) / (peers + 1)
