"""Quiet attacks, drawn at random and written as a network's own sensor would have."""

from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from pipeline.records import as_batch
from tests.benchmarks.incidents.network import END
from tests.flows import flows

MINUTE, HOUR = 60, 3600
SEGMENT = 1400  # bytes


class Scene:
    """One run's chances. No two of its attacks share a workstation while any are left."""

    def __init__(self, network, rng):
        self.network, self.rng, self._free = network, rng, []
        self._strangers = rng.permutation(np.arange(1, 255)).tolist()
        self._ends = network.later.select(END).to_series().to_numpy()
        self.room = self._ends[-1] - self._ends[0] - 10 * MINUTE

    def workstation(self):
        self._free = self._free or self.rng.permutation(self.network.workstations).tolist()
        return self._free.pop()

    def stranger(self):
        """An address that is set aside for documentation, and so is in none of the logs."""
        return f"203.0.113.{self._strangers.pop()}"

    def between(self, low, high):
        """Evenly on a logarithmic scale. Where the log is too short, `high` wins."""
        return float(np.exp(self.rng.uniform(np.log(min(low, high)), np.log(high))))

    def times(self, gaps):
        """From a moment at which the network is in use, as many as fit in the log."""
        offsets = np.append(0, np.cumsum(gaps))
        offsets = offsets[offsets < self.room]
        return self.moment(offsets[-1]) + offsets

    def moment(self, lasting):
        return self.rng.choice(self._ends[self._ends + lasting <= self._ends[-1]])

    def connections(self, times, source, destination, port, sent=None, received=None, **columns):
        count = len(times)
        sent, received = (
            np.broadcast_to(self.rng.lognormal(8, 0.8, count) if size is None else size, count)
            for size in (sent, received)
        )
        columns = {
            "ts": times,
            "duration": self.rng.uniform(0.1, 5, count),
            "src_ip": source,
            "src_port": self.rng.integers(49152, 65536, count),
            "dst_ip": destination,
            "dst_port": port,
            "service": "ssl" if port == 443 else None,
            "src_bytes": sent.astype(int),
            "dst_bytes": received.astype(int),
            "src_packets": (5 + sent // SEGMENT).astype(int),
            "dst_packets": (4 + received // SEGMENT).astype(int),
        } | columns
        return self.as_logged(flows(count, **columns))

    def as_logged(self, rows):
        """Without the columns that this network's sensor never fills."""
        baseline = self.network.baseline
        blank = (column for column in baseline if column.null_count() == len(baseline))
        return rows.with_columns(
            *(pl.lit(None, column.dtype).alias(column.name) for column in blank),
            sensor=pl.lit(baseline["sensor"][0]),
        )


def beacon(scene, inside=False, addresses=1, random=False):
    rng, beats = scene.rng, int(scene.rng.integers(150, 400))
    period = scene.between(10, min(2 * HOUR, scene.room / (120 if random or addresses > 1 else 40)))
    jitter = rng.uniform(0, 0.5)
    gaps = rng.exponential(1, beats) if random else rng.uniform(1 - jitter, 1 + jitter, beats)
    times, host = scene.times(period * gaps), scene.workstation()
    peers = [scene.workstation()] if inside else [scene.stranger() for _ in range(addresses)]
    sizes = rng.lognormal(7, 1, (2, 1)) * rng.lognormal(0, rng.uniform(0, 0.15), (2, len(times)))
    port = int(rng.choice([445, 8080] if inside else [443, 443, 80]))
    return scene.connections(times, host, rng.choice(peers, len(times)), port, *sizes)


def slow_upload(scene):
    pieces = int(scene.rng.integers(20, 100))
    times = scene.times(scene.rng.exponential(min(12 * HOUR, scene.room) / pieces, pieces))
    sent = scene.between(20e6, 500e6) * scene.rng.dirichlet(np.full(len(times), 4))
    return scene.connections(times, scene.workstation(), scene.stranger(), 443, sent, 5000)


def remote_shell(scene):
    lasting, sent = scene.between(3 * HOUR, min(24 * HOUR, scene.room)), scene.between(1e5, 3e6)
    ends = scene.workstation(), scene.stranger()
    return scene.connections([scene.moment(lasting)], *ends, 443, sent, sent / 5, duration=lasting)


def server_calls_out(scene):
    if not scene.network.quiet_servers:
        return None
    times = scene.times(scene.rng.exponential(10 * MINUTE, scene.rng.integers(1, 6)))
    server = str(scene.rng.choice(scene.network.quiet_servers))
    return scene.connections(times, server, scene.stranger(), 443)


def chain(scene, ports):
    hosts = [scene.workstation() for _ in range(4)]
    arrivals = scene.times(scene.rng.uniform(5 * MINUTE, HOUR, 2))
    return pl.concat(
        scene.connections(time + 20.0 * np.arange(3), *ends, int(scene.rng.choice(ports)))
        for time, ends in zip(arrivals, pairwise(hosts), strict=True)
    )


def slow_scan(scene):
    host, port = scene.workstation(), int(scene.rng.choice([22, 445, 3389]))
    times = scene.times(scene.rng.exponential(scene.between(MINUTE, 10 * MINUTE), 60))
    subnet = host.rpartition(".")[0]
    targets = [f"{subnet}.{n}" for n in scene.rng.choice(np.arange(1, 255), len(times), False)]
    silent = {"conn_state": "S0", "src_packets": 1, "dst_packets": 0, "duration": None}
    probes = scene.connections(times, host, targets, port, 0, 0, **silent)
    return probes.filter(pl.col("dst_ip") != host)


def live_host_sweep(scene):
    host, count = scene.workstation(), int(scene.rng.integers(15, 35))
    if len(others := sorted(set(scene.network.workstations) - {host})) < count:
        return None
    times = scene.times(scene.rng.exponential(4 * MINUTE, count - 1))
    return scene.connections(times, host, scene.rng.choice(others, len(times), False), 445)


def replayed(rows, inside, scene):
    """A recorded attack, at another time and between other hosts."""
    start, end = rows.select(pl.col("ts").min(), END.max().alias("end")).row(0)
    moved = rows.with_columns(
        ts=pl.col("ts") - start + scene.moment(end - start),
        src_ip=pl.lit(scene.workstation()),
        dst_ip=pl.lit(scene.workstation() if inside else scene.stranger()),
        src_local=pl.lit(None, pl.Boolean),
        dst_local=pl.lit(None, pl.Boolean),
    )
    return scene.as_logged(moved)


class Attack(NamedTuple):
    place: str
    kind: str  # the right `rule.name`
    draw: object  # given a scene, its rows, or None where the network has no place for it


def attacks(data):
    def recorded(place, name, kind):
        rows = as_batch(data / f"attacks/{place}/apt29-{name}.conn.log.gz")
        return Attack(place, kind, partial(replayed, rows, place == "internal"))

    out, inside = partial(Attack, "outbound"), partial(Attack, "internal")
    return {
        "beacon": out("beacon", beacon),
        "beacon at random times": out("beacon", partial(beacon, random=True)),
        "beacon on 5 addresses": out("beacon", partial(beacon, addresses=5)),
        "slow upload": out("upload", slow_upload),
        "remote shell": out("long_connection", remote_shell),
        "server calls out": out("new_peer", server_calls_out),
        "APT29 command traffic": recorded("outbound", "c2", "beacon"),
        "APT29 upload": recorded("outbound", "upload", "upload"),
        "beacon inside": inside("beacon", partial(beacon, inside=True)),
        "chain by SMB, RDP, SSH or WinRM": inside(
            "lateral", partial(chain, ports=[445, 3389, 22, 5985])
        ),
        "chain by web and database ports": inside(
            "lateral", partial(chain, ports=[80, 443, 1433, 8080])
        ),
        "slow scan": inside("scan", slow_scan),
        "sweep of live hosts": inside("scan", live_host_sweep),
        "APT29 PsExec": recorded("internal", "psexec", "lateral"),
    }
