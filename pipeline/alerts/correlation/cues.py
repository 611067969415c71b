"""Cues: the few facts about each flagged or watched flow by which it finds its alert."""

from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pipeline.alerts.kinds import KIND_NAMES, SPECIFIC, shows_attack
from pipeline.alerts.levels import HIGH, MEDIUM
from pipeline.alerts.summaries import ENDS
from pipeline.columns import extended
from pipeline.keys import mix, text_keys
from pipeline.records.kinds import FLOWS

HOUR = 3600.0
TIERS = (MEDIUM, HIGH, 2 * HIGH, 4 * HIGH)  # times the threshold
YOUNG_PEER = 48 * HOUR  # since any host first used it
SCAN = KIND_NAMES.index("scan")

# Why a flow is watched, if it is. Hops are left to `chains`.
UNWATCHED, SETTLED, PROBED, STRANGER = range(4)

_OBSERVED = {n: FLOWS.observed[n] for n in ("start", "internal", "inbound", "unanswered", "login")}
_SPECIFIC = pl.col("flagged") & pl.col("kind").is_in([*map(KIND_NAMES.index, SPECIFIC)])
_JUDGED = {
    "specific": _SPECIFIC,
    "rough": pl.when(_SPECIFIC)
    .then(shows_attack())
    .otherwise(pl.col("unanswered") & ~pl.col("settled")),
    "young": (pl.col("clock") - pl.col("peer_first_seen") < YOUNG_PEER).fill_null(True),
}


class Cue(NamedTuple):
    """Times are whole hours since the epoch, so that most of a flood's flows have the same cue."""

    flagged: bool
    episode: int
    kind: int  # a place in KIND_NAMES
    specific: bool  # flagged, as more than odd
    young: bool  # its peer is new to the network
    tier: int  # how many of TIERS its score reaches
    host_key: int
    # What hosts can have in common: an outside source, an outside peer, or an inside service.
    subject: int
    # The same, with what fails or is hostile set apart, so that no rollout hides an attack.
    # It is 0 for a host's own scan, whose targets say nothing.
    crowd: int
    port: int
    hour: int
    until: int  # the hour in which its episode ends
    watch: int
    # For watched flows: the host as a member of a crowd.
    start: float
    host: str
    address: str


def cues(flows: pl.DataFrame, kinds: NDArray[np.uint8], threshold: float) -> pl.DataFrame:
    """One row for each flow, with the fields of `Cue`."""
    seen = extended(flows, kind=kinds).with_columns(**_OBSERVED, **ENDS).with_columns(**_JUDGED)
    flagged, watched, settled, internal, inbound, unanswered, rough = (
        seen[name].fill_null(False).to_numpy()
        for name in ("flagged", "watched", "settled", "internal", "inbound", "unanswered", "rough")
    )
    ports, clocks = FLOWS.port_keys(flows), flows["clock"].to_numpy()
    subjects = mix(text_keys(flows["peer"]), ports * internal, inbound.astype(np.uint8))
    crowds = mix(subjects, (rough & ~inbound).astype(np.uint8))
    crowds[flagged & (kinds == SCAN) & ~inbound] = 0
    reasons = [settled, unanswered & inbound, unanswered & (flows["number"].to_numpy() == 0)]
    return pl.DataFrame(
        {
            "flagged": flagged,
            "episode": flows["episode"],
            "kind": kinds,
            "specific": seen["specific"],
            "young": seen["young"],
            "tier": np.searchsorted(TIERS, flows["score"].to_numpy() / threshold, side="right"),
            "host_key": text_keys(seen["host"]),
            "subject": subjects,
            "crowd": crowds,
            "port": ports,
            "hour": (clocks // HOUR).astype(np.int64),
            "until": (np.fmax(flows["episode_end"].to_numpy(), clocks + HOUR) // HOUR).astype(int),
            "watch": np.select(reasons, [SETTLED, PROBED, STRANGER]) * watched,
            **{name: seen[name] for name in ("start", *ENDS)},
        }
    )
