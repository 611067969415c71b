"""Moving data: out of the network, off a file server, or back onto it encrypted."""

import math

import polars as pl

from pipeline.durations import HOUR, MINUTE
from pipeline.records.simulator.connections import FLAWLESS, LARGEST, PROFILES, SEGMENT, Profile
from pipeline.records.simulator.office import Times
from pipeline.records.simulator.scene import Frames, Scene
from pipeline.records.simulator.techniques.technique import Run

PROTOCOL_SHARE = 0.003  # of a transfer's bytes, which flow the other way as acknowledgements
PINGS_A_SECOND = 200


def _transfer(
    scene: Scene, profile: Profile, pieces: int, seconds: float, sent: float, received: float
) -> tuple[Profile, Times]:
    """Connections that together send and receive these shares of the scene's size."""
    pieces = max(pieces, math.ceil(2 * scene.size / LARGEST))
    each, spread = scene.size / pieces, 0.3 if pieces > 1 else 0
    sized = profile._replace(
        sent=(500, each * sent, spread), received=(3000, each * received, spread), outcomes=FLAWLESS
    )
    return sized, scene.scattered(pieces, seconds)


def upload(pieces: tuple[int, int], seconds: float, returned: float = PROTOCOL_SHARE) -> Run:
    """An archive goes to the attacker. The share `returned` comes back, as in a synchronisation."""

    def run(scene: Scene) -> Frames:
        count = round(scene.between(*pieces))
        yield scene.call(*_transfer(scene, PROFILES["piece"], count, seconds, 1, returned))

    return run


def ping_upload(scene: Scene) -> Frames:
    """Full echo requests, which the attacker's server echoes, in one unbroken stream."""
    pings = math.ceil(scene.size / SEGMENT)
    size, seconds = (scene.size, 0, 0), (pings / PINGS_A_SECOND, 0, 0)
    profile = PROFILES["ping"]._replace(sent=size, received=size, seconds=seconds)
    rows = scene.call(profile, scene.scattered(1, 0))
    packets = pl.col("src_packets", "dst_packets")
    yield rows.with_columns(pl.when(pl.col("proto") != "icmp").then(packets).otherwise(pings))


def mail_upload(scene: Scene) -> Frames:
    """A stealer such as Agent Tesla mails passwords and screenshots to a mailbox of its own."""
    profile = PROFILES["mail out"]._replace(port=scene.pick((587, 587, 25, 465)))
    yield scene.call(*_transfer(scene, profile, scene.pick((1, 2, 3)), 20 * MINUTE, 1, 0))


def share(written: float) -> Run:
    """The host reads the file server's share. Ransomware writes all of it back."""

    def run(scene: Scene) -> Frames:
        sessions, seconds = round(scene.between(1, 20)), scene.between(10 * MINUTE, 2 * HOUR)
        transfer = _transfer(scene, PROFILES["smb"], sessions, seconds, written, 1)
        yield scene.connect(*transfer, scene.network.server(445))

    return run
