"""Volume: the bytes that a channel has uploaded within a day, in however many pieces."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from pipeline.arrays import Flags, Floats, Integers
from pipeline.compiled import compiled
from pipeline.signals.activity import MOSTLY, Activity, Kind
from pipeline.signals.baselines import ZEROS, PerState, Training
from pipeline.signals.interface import SLACK, Advice, Signal, amount_strength
from pipeline.signals.observations import (
    CHANNELS,
    Column,
    ModelView,
    Observations,
    Rows,
    State,
    Traits,
)
from pipeline.words import size

WINDOW = 86_400.0  # seconds from its first byte, after which the sum starts again
ONE_SIDED = 4.0  # times as much must be sent as received; a video call is more even
PIECE = 10e3  # bytes; a connection that sends less is a request, or a beacon's check-in
TRICKLE, TRICKLE_SECONDS = 1000.0, 3600.0  # bytes a second; so slow a connection is merely long
LEAST = 1e6  # bytes, to an outside peer that is new to the whole network
FAMILIAR = 30.0  # times that, at most, to an inside peer or one that others use
DOUBLED_AT = 500.0
FLOOD_BYTES = 100e3  # a second
RETURNS_WITHIN = 2.1 * 86_400.0  # seconds for which its alert stays open: a daily job is ongoing


def _sentence(activity: Activity) -> str:
    verb, way = ("received", "from") if activity.inbound else ("sent", "to")
    total, usual = size(activity.highest["uploaded"]), activity.peak.get("usual_upload")
    amount = f"up to {total} a day" if activity.seconds > WINDOW else total
    against = f", where {size(usual)} is usual" if usual else ", far more than usual"
    verdict = ": this looks like exfiltration" * (activity.peak["direction"] == "outbound")
    if is_flood(activity):
        verdict = "; nothing came back: this looks like a flood"
    return (
        f"{verb} {amount} {way} {activity.named_peers} on {activity.named_ports}{against}"
        f"{activity.rarity}{verdict}"
    )


def is_flood(upload: Activity) -> bool:
    """Fast datagrams that nobody answers. A TCP upload may get no data back either."""
    unanswered = upload.failed >= MOSTLY * upload.records and upload.peak["proto"] != "tcp"
    return unanswered and upload.sent >= FLOOD_BYTES * upload.seconds


class Measures(NamedTuple):
    uploaded: Floats  # 0 on records that add nothing, and while as much has come back
    usual_upload: Floats


@dataclass(frozen=True)
class Volume(Signal[Measures]):
    name = "volume"
    kind = Kind("upload", 15, _sentence, specific=True, habitual=False)
    measures = Measures
    published, quoted = ("uploaded",), Measures._fields
    finding = "outlier"
    every_row = needs_hosts = True

    ceilings: PerState = ZEROS  # they stand in until the relations are known

    @classmethod
    def state(cls, model: ModelView) -> list[State]:
        sums = [Column("uploaded", "f4"), Column("downloaded", "f4")]
        return [State(CHANNELS, [*sums, Column("upload_began", "f8")])]

    def measure(self, seen: Observations) -> Measures:
        trickle = (seen.lasted > TRICKLE_SECONDS) & (seen.sent_in_all < TRICKLE * seen.lasted)
        pieces = seen.sent * ((seen.sent_in_all >= PIECE) & ~trickle)
        uploaded = _sum(*seen.channels, seen.end, pieces, seen.received)
        # A name stands for many servers, and downloads from the others must not hide an upload.
        large = seen.sent_in_all > np.maximum(LEAST * FAMILIAR, ONE_SIDED * seen.received_in_all)
        alone = large & (pieces > 0) & seen.records["domain"].is_not_null().to_numpy()
        return Measures(np.maximum(uploaded, seen.sent_in_all * alone), _usual(seen))

    def fit(self, training: Training) -> Self:
        return replace(self, ceilings=training.ceilings(pl.col("uploaded")))

    def weigh(self, measured: Measures, traits: Traits) -> Floats:
        familiar = traits.familiar
        usual = _usual(traits)
        others = np.where(traits.internal | traits.inbound, np.inf, familiar.other_clients)
        least = LEAST * np.minimum((1 + others + ~familiar.new) ** 2, FAMILIAR)
        # What is usual for a host that the baseline lacks, such as a new proxy, is not known.
        least[familiar.of_client("in_baseline") == 0] = LEAST * FAMILIAR
        if not familiar.ready:
            usual, least = np.maximum(usual, self.ceilings[traits.context]), LEAST * FAMILIAR
        return amount_strength(measured.uploaded, np.maximum(least, SLACK * usual), DOUBLED_AT)

    def advise(self, measured: Measures, evidence: Floats) -> Advice:
        return Advice(quiet=np.where(evidence > 1, RETURNS_WITHIN, 0.0))


def _usual(traits: Traits) -> Floats:
    """On this relation, or from this host to peers of its own."""
    familiar = traits.familiar
    usual: Floats = np.maximum(familiar.allowance("uploaded"), familiar.of_client("usual_upload"))
    return usual


@compiled
def _sum(
    channels: Rows, slots: Integers, fresh: Flags, ends: Floats, pieces: Floats, received: Floats
) -> Floats:
    sums = np.zeros(len(slots))
    for record in range(len(slots)):
        channel = channels[slots[record]]
        if fresh[record] or abs(ends[record] - channel["upload_began"]) >= WINDOW:
            channel["uploaded"] = channel["downloaded"] = 0
            channel["upload_began"] = ends[record]
        channel["uploaded"] += pieces[record]
        channel["downloaded"] += received[record]
        if pieces[record] and channel["uploaded"] > ONE_SIDED * channel["downloaded"]:
            sums[record] = channel["uploaded"]
    return sums
