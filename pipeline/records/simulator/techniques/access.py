"""Finding a way in, and onward: scans, guessed passwords and hops from host to host."""

from collections.abc import Sequence
from ipaddress import ip_address
from itertools import pairwise

import numpy as np
import polars as pl

from pipeline.durations import HOUR, MINUTE
from pipeline.records.simulator.addresses import SUBNET
from pipeline.records.simulator.connections import FLAWLESS, PROFILES, Profile
from pipeline.records.simulator.network import NoPlaceError
from pipeline.records.simulator.scene import Frames, Scene
from pipeline.records.simulator.techniques.technique import Run

COMMON_PORTS = (
    21, 22, 23, 25, 53, 80, 110, 111, 135, 139, 143, 443, 445, 993, 995, 1433, 1723, 3306, 3389,
    5432, 5900, 5985, 6379, 8080, 9200,
)  # fmt: skip
ADMIN_PORTS = (22, 135, 445, 3389, 5985)
REMOTE_SESSIONS = ("winrm", "rdp", "shell")
APPLICATIONS = ((80, "http"), (443, "ssl"), (1433, None), (8080, "http"))
# A login that fails ends after a handshake and one exchange, so all are of about one size.
FAILED_LOGINS = (
    PROFILES["guess"],
    PROFILES["guess"]._replace(
        port=445, service="smb", sent=(700, 60, 0.2), received=(600, 40, 0.2)
    ),
    PROFILES["guess"]._replace(port=3389, service="ssl", received=(1600, 60, 0.2)),
)


def scan(ports: Sequence[int], gap: float) -> Run:
    """Probes of the host's own /24 and of the servers."""

    def run(scene: Scene) -> Frames:
        subnet = scene.host.rpartition(".")[0]
        neighbours = {f"{subnet}.{number + 2}" for number in range(SUBNET)}
        targets = sorted({*scene.network.servers, *neighbours} - {scene.host}, key=ip_address)
        for times in scene.beats(gap, jitter=0.9):
            rows = scene.connect(PROFILES["probe"], times, scene.rng.choice(targets, len(times)))
            yield rows.with_columns(dst_port=scene.rng.choice(ports, len(times)).astype(np.int32))

    return run


def sweep(scene: Scene) -> Frames:
    """The intruder has a list of live hosts, and looks at the shares of each. Nothing fails."""
    targets = _others(scene, least=3)[: round(scene.size)]
    profile = PROFILES["smb"]._replace(sent=(2500, 800, 0.3), received=(1500, 900, 0.5))
    yield scene.connect(profile, scene.scattered(len(targets), 4 * MINUTE * len(targets)), targets)


def guessing(gap: float, logins: Sequence[Profile] = FAILED_LOGINS) -> Run:
    """Many passwords against one inside server."""

    def run(scene: Scene) -> Frames:
        login = scene.pick(logins)
        for times in scene.beats(gap, jitter=0.5):
            yield scene.connect(login, times, scene.network.server(login.port))

    return run


def inside_spraying(gap: float) -> Run:
    """One password against every host in turn, and then the next password."""

    def run(scene: Scene) -> Frames:
        login, targets = scene.pick(FAILED_LOGINS), _others(scene, least=3)
        for times in scene.beats(gap, jitter=0.5):
            yield scene.connect(login, times, np.resize(targets, len(times)))

    return run


def outside_logins(gap: float, sources: int) -> Run:
    """Logins to the mail server. Spread over many addresses, none of them is locked out."""

    def run(scene: Scene) -> Frames:
        addresses = scene.strangers(sources)
        for times in scene.beats(gap, jitter=0.9):
            yield scene.visit(PROFILES["spray"], times, scene.rng.choice(addresses, len(times)))

    return run


def new_service(scene: Scene) -> Frames:
    """An outsider works on the host, through a backdoor or a remote desktop that was opened."""
    port, service = scene.pick(((3389, "ssl"), (22, "ssh"), (5900, None), (4444, None)))
    sizes = (0, scene.size / 10, 0), (0, scene.size, 0)
    seconds = (scene.between(5 * MINUTE, HOUR), 0, 0)
    session = Profile("tcp", port, service, None, *sizes, seconds, FLAWLESS)
    yield scene.visit(session, scene.scattered(1, 0), scene.attacker.addresses[0])


def hops(scene: Scene, path: Sequence[str], times: Sequence[float], pace: float) -> pl.DataFrame:
    """At each hop a tool is copied to the admin share, and then run from a remote session."""
    rows = []
    for (source, target), at in zip(pairwise(path), times, strict=True):
        session, delay = str(scene.rng.choice(REMOTE_SESSIONS)), pace * scene.rng.uniform(10, 90)
        for profile, start in (("admin share", at), (session, at + delay)):
            hop = scene.connect(PROFILES[profile], np.array([start]), target)
            rows.append(hop.with_columns(src_ip=pl.lit(source)))
    return pl.concat(rows)


def hop(scene: Scene) -> Frames:
    """Remote sessions on one other host."""
    target, session = _others(scene, least=1)[0], PROFILES[scene.pick(REMOTE_SESSIONS)]
    for times in scene.beats(10 * MINUTE, None):
        yield scene.connect(session, times, target)


def chain(stays: tuple[float, float], applications: bool = False) -> Run:
    """Move between hosts, by remote administration or by exploiting web and database servers."""

    def run(scene: Scene) -> Frames:
        path = [scene.host, *_others(scene, least=2)[: round(scene.size)]]
        pauses = scene.rng.uniform(*stays, len(path) - 1)
        times = scene.begin + np.cumsum(pauses) - pauses[0]
        if not applications:
            yield hops(scene, path, list(times), pace=min(stays[0] / (2 * MINUTE), 1))
            return
        for (source, target), at in zip(pairwise(path), times, strict=True):
            port, service = scene.pick(APPLICATIONS)
            exploit = PROFILES["winrm"]._replace(port=port, service=service)
            yield scene.apart(host=source).connect(exploit, at + 20.0 * np.arange(3), target)

    return run


def turns_client(scene: Scene) -> Frames:
    """A printer or a camera that was taken over logs in to other hosts."""
    targets, profile = _others(scene, least=1)[:3], PROFILES[scene.pick(("shell", "admin share"))]
    for times in scene.beats(5 * MINUTE, None):
        yield scene.connect(profile, times, np.resize(targets, len(times)))


def _others(scene: Scene, least: int) -> list[str]:
    """The other workstations in random order, and then the servers."""
    others = [*scene.colleagues(), *(s for s in scene.network.servers if s != scene.host)]
    if len(others) < least:
        raise NoPlaceError(f"it needs a network of {least + 1} hosts or more")
    return others
