"""Small scenes, made by hand, which are played against the model of the simulated office."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from pipeline.detector.embedded import Detector
from pipeline.identity.zones import Zone
from pipeline.records.simulator import DAY, HOUR
from tests.alerts import scenes
from tests.alerts.crowds import PROBE, merged
from tests.alerts.scenes import MONDAY, OFFICE
from tests.flows import flows, lookups
from tests.relations.contacts import contacts, hosts

NOON = OFFICE.start + MONDAY + 12 * HOUR
MB, GB = 10**6, 10**9
DESKS = [OFFICE.address(host) for host in range(OFFICE.hosts)]
HOST, COLLEAGUE = DESKS[:2]
FILES, STRANGER = "10.0.0.12", "192.0.2.7"
DEVICE, INSIDER = "10.0.5.5", "10.0.5.6"  # The office has neither.
INSIDE = {"direction": "internal"}


@dataclass(frozen=True)
class Scene:
    records: pl.DataFrame
    known: tuple[pl.DataFrame, ...] = ()  # contacts, as if they had been in the training logs
    since: tuple[pl.DataFrame, ...] = ()  # contacts that the model has heard of since then
    zones: tuple[Zone, ...] = ()
    confirmed: Callable | None = None
    indicators: Callable | None = None

    def scored(self, *ignore):
        start = scenes.checkpoint()
        relations, changed = start.model.relations, {"ignore": ignore, "zones": self.zones}
        for baseline, given in ((True, self.known), (False, self.since)):
            for each in given:
                relations = relations.merged(each, baseline=baseline)
        settings = start.model.settings.model_copy(update=changed | {"table_memory_mb": 32})
        start = replace(start, model=replace(start.model, relations=relations, settings=settings))
        given = {"confirmed": self.confirmed, "indicators": self.indicators}
        (scored,) = Detector(start, frozen=True, metrics=False, **given).process(self.records)
        return scored

    def alerts(self, *ignore):
        """The last revision of each alert that no other has absorbed."""
        alerts = scenes.latest(scenes.revisions([self.scored(*ignore)]))
        return [alert for alert in alerts if "merged_into" not in alert["rarepath"]]

    def score(self, kind, *ignore):
        """Of its strongest finding of this kind."""
        return self.scored(*ignore).findings.filter(kind=kind)["score"].max()


def scene(*records, known=(), since=(), **others):
    """`known` and `since` may each be one frame."""
    known, since = ((c,) if isinstance(c, pl.DataFrame) else tuple(c) for c in (known, since))
    return Scene(merged(*records), known, since, **others)


def met(count=1, at=OFFICE.start, **columns):
    """Contacts, by default of HOST with STRANGER."""
    return contacts(count, at, **{"client": HOST, "server": STRANGER} | columns)


def kinds(alerts):
    return sorted(alert["rule"]["name"] for alert in alerts)


def named(domain):
    return {"server_name": f"www.{domain}", "domain": domain}


def calls(count=200, every=300.0, at=NOON, **columns):
    return flows(count, **{"ts": at + every * np.arange(count), "src_ip": HOST} | columns)


def upload(size=GB, **columns):
    sent = {"src_bytes": int(size), "src_packets": int(size) // 1400, "duration": 60.0}
    return calls(**{"count": 1} | sent | columns)


def remote_work(host, desks, start, days):
    """A person opens RDP on each desk a few times a day, which is odd only while it is new."""
    rng, count = np.random.default_rng(0), 3 * days * len(desks)
    times = start + DAY * (np.arange(count) // (3 * len(desks))) + rng.uniform(0, 8 * HOUR, count)
    sent, received = rng.lognormal([[10], [13]], 1, (2, count)).astype(int)
    ends = {"src_ip": host, "dst_ip": np.resize(desks, count), "dst_port": 3389}
    return merged(flows(count, ts=times, src_bytes=sent, dst_bytes=received, **ends))


def download(size=20 * GB, **columns):
    received = {"dst_bytes": int(size), "dst_packets": int(size) // 1400, "duration": 900.0}
    return calls(**{"count": 1, "dst_ip": FILES, "dst_port": 445} | received | columns)


def shell(hours=10, **columns):
    sizes = {"src_bytes": 900_000, "dst_bytes": 90_000, "src_packets": 4000, "dst_packets": 4000}
    return calls(**{"count": 1, "duration": hours * HOUR} | sizes | columns)


def probing(count=200, net="198.51.100", **columns):
    return calls(**{"count": count, "every": 2.0, "dst_ip": hosts(count, net)} | PROBE | columns)


def flood(count=3000, **columns):
    return calls(count, every=0.05, **columns)


def guesses(count=200, **columns):
    return calls(**{"count": count, "every": 5.0, "dst_ip": FILES, "dst_port": 22} | columns)


def hop(source=HOST, target=COLLEAGUE, port=3389, **columns):
    sizes = {"dst_bytes": 200_000, "dst_packets": 200}
    return calls(1, src_ip=source, dst_ip=target, dst_port=port, **sizes | columns)


def session(size=20 * MB, **columns):
    """An outsider on a port of HOST."""
    ends = {"src_ip": STRANGER, "dst_ip": HOST, "dst_port": 7000, "duration": 600.0}
    return calls(1, dst_bytes=int(size), dst_packets=int(size) // 1400, **ends | columns)


def asking(names, every=5.0, at=NOON, **columns):
    return lookups(names, **{"ts": at + every * np.arange(len(names)), "src_ip": HOST} | columns)


def tunnel(count=500, domain="relay.example", **columns):
    return asking([f"{number:040}.{domain}" for number in range(count)], **columns)


def generated(count=300, **columns):
    return asking([f"qzx{number}.example" for number in range(count)], nxdomain=True, **columns)


def by_each(desks, make, apart=60.0, at=NOON, **columns):
    """Each of these hosts does the same, one after the other."""
    return merged(*(make(at=at + apart * n, src_ip=ip, **columns) for n, ip in enumerate(desks)))


def everything(records):
    return np.ones(len(records), bool)


def listing(address):
    """Indicators with one address on the list "feed"."""
    listed = pl.when(pl.col("dst_ip") == address)
    columns = {"indicator": listed.then("dst_ip"), "indicator_list": listed.then(pl.lit("feed"))}
    return lambda records: records.select(**columns)
