"""Attacks of several stages."""

import numpy as np

from pipeline.durations import HOUR, MINUTE
from pipeline.records.simulator.network import NoPlaceError
from pipeline.records.simulator.scene import Scene, Stage, Stages
from pipeline.records.simulator.techniques import access, command, theft

CAMPAIGN_SECONDS = 12 * HOUR
LOUD_THEFT = 1e9  # bytes
LOUD_CALLS, LOUD_PROBES = 200, 120


def campaign(scene: Scene) -> Stages:
    """A foothold calls home throughout. Over three hops, the intruder reaches the file server."""
    network, rng = scene.network, scene.rng
    files = network.server(445)
    # In a very small network the steps are servers.
    steps = dict.fromkeys([*scene.colleagues(), network.server(22), network.server(873)])
    path = (scene.host, *[step for step in steps if step != files][:2], files)
    # The intruder looks around for two hours, and stays up to 45 minutes on each host.
    # A shorter campaign does all that faster.
    pace = min((scene.end - scene.begin) / CAMPAIGN_SECONDS, 1.0)
    pauses = pace * np.array([2 * HOUR, *rng.uniform(10 * MINUTE, 45 * MINUTE, len(path) - 1)])
    *arrivals, upload_begins = scene.begin + np.cumsum(pauses)
    drop = scene.new_site()
    chain = access.hops(scene, path, arrivals, pace)
    leak = scene.apart(host=files, begin=upload_begins, attacker=drop)
    return [
        (scene.stage("foothold"), command.repeated("beacon", 5 * MINUTE, jitter=0.35)(scene)),
        (Stage("lateral", float(arrivals[0]), max(chain["ts"]), path), iter([chain])),
        (leak.stage("slow-upload"), command.repeated("piece", 12 * MINUTE, jitter=0.7)(leak)),
    ]


def intrusion(scene: Scene) -> Stages:
    """A foothold, a look around, one hop, a copy of the share, and its upload.

    The size is the bytes that are stolen. The calls and the probes shrink with it.
    """
    if not (colleagues := scene.colleagues()):
        raise NoPlaceError("it needs two workstations")
    second, seconds = colleagues[0], min(scene.end - scene.begin, 2 * CAMPAIGN_SECONDS)
    scale = (scene.size / LOUD_THEFT) ** 0.4

    def part(begins: float, ends: float, **changes: object) -> Scene:
        """The scene between two shares of the intrusion's time."""
        begin, end = (scene.begin + share * seconds for share in (begins, ends))
        return scene.apart(begin=begin, end=end, **changes)

    calls, probes = LOUD_CALLS * scale, LOUD_PROBES * scale
    foothold, discovery, lateral = (
        part(0, 0.9, size=calls),
        part(0.1, 0.3, size=probes),
        part(0.35, 0.4),
    )
    collection = part(0.45, 0.6, host=second)
    upload = part(0.65, 0.9, host=second, attacker=scene.new_site())
    period = 0.9 * seconds / calls
    path = (scene.host, second)
    return [
        (foothold.stage("foothold"), command.beacon((period, period), (0.2, 0.5))(foothold)),
        (discovery.stage("discovery"), access.scan((445, 3389), 0.2 * seconds / probes)(discovery)),
        (
            lateral.stage("lateral")._replace(hosts=path),
            iter([access.hops(lateral, path, [lateral.begin], pace=1)]),
        ),
        (collection.stage("collection"), theft.share(theft.PROTOCOL_SHARE)(collection)),
        (upload.stage("slow-upload"), theft.upload((8, 30), seconds)(upload)),
    ]
