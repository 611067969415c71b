"""Command traffic: implants that call home, and remote shells."""

import math

import numpy as np
import polars as pl

from pipeline.durations import DAY, MINUTE
from pipeline.records.simulator.connections import FLAWLESS, PROFILES, Profile
from pipeline.records.simulator.network import NoPlaceError
from pipeline.records.simulator.office import MAX_DAYS
from pipeline.records.simulator.scene import Frames, Scene
from pipeline.records.simulator.techniques.technique import Run

# The ports on which frameworks such as Cobalt Strike and Sliver usually listen.
LISTENERS = ((443, "ssl"), (443, "ssl"), (80, "http"), (8443, "ssl"), (8080, "http"))
KEEP_ALIVE = 30.0  # seconds between the messages of an idle tunnel
KEEP_ALIVE_BYTES = 60


def repeated(profile: str, gap: float, jitter: float) -> Run:
    """The same connection to the attacker, again and again."""
    return lambda scene: (scene.call(PROFILES[profile], t) for t in scene.beats(gap, jitter))


def check_in(scene: Scene) -> Profile:
    """An implant asks for work and gets none, so its sizes hardly vary."""
    port, service = scene.pick(LISTENERS)
    handshake = (500, 2500) if service == "ssl" else (0, 0)
    spread = scene.rng.uniform(0, 0.15)
    return PROFILES["beacon"]._replace(
        port=port,
        service=service,
        sent=(handshake[0], scene.between(200, 1500), spread),
        received=(handshake[1], scene.between(100, 1500), spread),
    )


def beacon(
    periods: tuple[float, float], jitters: tuple[float, float] | None, addresses: int = 1
) -> Run:
    """A beacon whose period and jitter lie in these ranges. With None it calls at random times."""

    def run(scene: Scene) -> Frames:
        profile, site = check_in(scene), scene.new_site(addresses)
        jitter = scene.rng.uniform(*jitters) if jitters else None
        for times in scene.beats(scene.between(*periods), jitter):
            yield scene.call(profile, times, site)

    return run


def padded_beacon(scene: Scene) -> Frames:
    """Random padding makes its sizes look like the network's own web traffic."""
    sent, received = scene.network.web_bytes
    profile = PROFILES["beacon"]._replace(sent=(300, sent, 0.8), received=(300, received, 1.0))
    for times in scene.beats(scene.between(30, 3 * MINUTE), scene.rng.uniform(0.1, 0.5)):
        yield scene.call(profile, times)


def hidden_beacon(scene: Scene) -> Frames:
    """It takes its orders from a web service that the network also uses."""
    if not (site := scene.network.popular_site):
        raise NoPlaceError("the logs show no web traffic")
    profile = check_in(scene)._replace(port=443, service="ssl")
    for times in scene.beats(scene.between(20, 2 * MINUTE), scene.rng.uniform(0, 0.3)):
        yield scene.call(profile, times, site)


def inside_beacon(scene: Scene) -> Frames:
    """It calls another infected host, which relays for it."""
    relay = next(iter(scene.colleagues()), None) or scene.network.server(445)
    port, service = scene.pick(((445, "smb"), (4444, None), (8080, "http")))
    profile = check_in(scene)._replace(port=port, service=service, outcomes=FLAWLESS)
    for times in scene.beats(scene.between(20, 3 * MINUTE), scene.rng.uniform(0, 0.4)):
        yield scene.connect(profile, times, relay)


def datagram_beacon(disguise: str) -> Run:
    """One datagram each way that passes for a ping or for NTP, with a message in its payload."""

    def run(scene: Scene) -> Frames:
        payload = (scene.between(56, 110), 0, 0)
        profile = PROFILES[disguise]._replace(sent=payload, received=payload, seconds=(0.03, 0, 0))
        # Sensors join datagrams that are under a minute apart into one row.
        for times in scene.beats(scene.between(80, 4 * MINUTE), scene.rng.uniform(0, 0.2)):
            yield scene.call(profile, times)

    return run


def idle_tunnel(scene: Scene) -> Frames:
    """One connection that is held open, with little in it but keep-alive messages."""
    seconds = min(scene.size, scene.end - scene.begin, MAX_DAYS * DAY)
    messages = int(seconds / KEEP_ALIVE)
    rows = scene.call(PROFILES["tunnel"], np.array([scene.begin]))
    held = pl.col("service") != "dns"
    yield pl.concat(
        [
            rows.filter(~held),
            rows.filter(held).with_columns(
                pl.col("src_bytes", "dst_bytes") + messages * KEEP_ALIVE_BYTES,
                # Each side sends its own messages, and acknowledges the other's.
                pl.col("src_packets", "dst_packets") + 2 * messages,
                duration=seconds,
                end=pl.col("ts") + seconds,
            ),
        ]
    )


def shell(renewed: bool) -> Run:
    """A reverse shell: commands come in, and their longer output goes out, in small packets."""

    def run(scene: Scene) -> Frames:
        port, service = scene.pick(((443, "ssl"), (443, None), (4444, None), (22, "ssh")))
        rate, renewal = scene.between(3, 60), scene.between(3 * MINUTE, 20 * MINUTE)
        seconds = min(scene.size, scene.end - scene.begin, MAX_DAYS * DAY)
        count = math.ceil(seconds / renewal) if renewed else 1
        each = seconds / count
        sizes = (600, rate * each, 0.6), (600, rate * each / 6, 0.6)
        profile = Profile("tcp", port, service, None, *sizes, (0.99 * each, 0, 0), FLAWLESS)
        rows = scene.call(profile, scene.begin + each * np.arange(count))
        keystrokes = (pl.col("duration") // 10).cast(pl.Int64)
        yield rows.with_columns(pl.col("src_packets", "dst_packets") + keystrokes)

    return run


def calls_out(scene: Scene) -> Frames:
    """An exploited server fetches its next stage, and asks a few times for more."""
    profile = check_in(scene)._replace(received=(3000, 60e3, 1.5))
    for times in scene.beats(10 * MINUTE, None):
        yield scene.call(profile, times)
