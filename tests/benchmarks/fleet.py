"""Recorded attacks among recorded traffic: many captures, joined into one day of one network.

`fleet/fleet.json` in the folder of data sets lists the captures and their attacks. Each capture is
moved to its hour of the day, and its home addresses to a /16 of its own. Sizes, gaps, ports, names
and outside addresses stay as they were recorded.
"""

import json
from dataclasses import dataclass
from ipaddress import ip_address, ip_network
from typing import NamedTuple

import polars as pl
from polars import col

from pipeline.alerts.settings import AlertSettings
from pipeline.detector.alerting import Alerter
from pipeline.detector.embedded import Detector
from pipeline.detector.settings import DetectorSettings
from pipeline.detector.training import train
from pipeline.hunt import hunt
from pipeline.identity.names import Names
from pipeline.records import read_files
from pipeline.records.schema import BENIGN, END
from pipeline.records.simulator import DAY, HOUR

MIDNIGHT = 1_772_409_600  # of a Monday
NOON = MIDNIGHT + DAY / 2
DEFAULT_HOME = ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16")
LEADS = 200
PATIENCE = 5  # An analyst reads past this many false leads.
DEVICE = ("src_device", "host_name", "host_mac")


class Attack(NamedTuple):
    name: str
    capture: str
    host: str
    peers: list[str]  # addresses and domains
    kinds: list[str]  # of alert, any of which is right

    @property
    def rows(self):
        """An expression for the host's connections to the peers, and its lookups of them."""
        peer = "(^|\\.)({})$".format("|".join(self.peers).replace(".", "\\."))
        named = (col(name).str.contains(peer) for name in ("dst_ip", "server_name", "query"))
        return ((col("src_ip") == self.host) & pl.any_horizontal(named)).fill_null(False)

    def is_in(self, alert):
        """Whether the alert names the host and one of the peers."""
        texts = set(_texts(alert))
        endings = tuple(f".{peer}" for peer in self.peers)
        return self.host in texts and any(f".{text}".endswith(endings) for text in texts)


@dataclass
class Fleet:
    records: pl.DataFrame  # in order of their end, with no labels
    attacks: list[Attack]
    captures: dict[str, str]  # of each home address
    unlisted: set[str]  # infected hosts, not all of whose attacks are listed

    def is_false(self, alert):
        """Of an infected host, only what it does inside and is no hop can be called false."""
        if any(attack.is_in(alert) for attack in self.attacks):
            return False
        inside = alert.get("network", {}).get("direction") == "internal"
        routine = inside and alert["rule"]["name"] not in ("lateral", "intrusion")
        return routine or self.unlisted.isdisjoint(_hosts(alert))

    def capture_of(self, alert):
        return next((self.captures[host] for host in _hosts(alert) if host in self.captures), "")


class Hunted(NamedTuple):
    found: float  # the share of attacks with at most PATIENCE false leads above them
    average_precision: float
    false_above: dict[str, int | None]  # by attack; None if no lead names it
    false_leads: dict[str, list[dict]]  # by capture
    leads: list[dict]


class Detected(NamedTuple):
    found: float  # the share of the afternoon's attacks
    named: float  # the share with an alert of a right kind
    false: int
    false_high: int
    found_as: dict[str, list[str]]  # by attack
    false_alerts: dict[str, list[dict]]  # by capture
    alerts: list[dict]


def load(data):
    """The fleet, from the folder of data sets."""
    entries = json.loads((data / "fleet/fleet.json").read_text())
    homes = {
        name: _Home(number, entry.get("home", DEFAULT_HOME))
        for number, (name, entry) in enumerate(entries.items(), 1)
    }
    days, attacks, captures, unlisted = {}, [], {}, set()
    for name, entry in entries.items():
        rows = _timed(data / "fleet" / entry["path"], entry)
        moved = homes[name].moved({*rows["src_ip"], *rows["dst_ip"]})
        captures |= dict.fromkeys(moved.values(), name)
        # An infected machine's rows may be laid over those of a host in another capture.
        for address, (other, theirs) in entry.get("onto", {}).items():
            moved[address] = homes[other].moved([theirs])[theirs]
        rows = _readdressed(rows, moved, name)
        for other in {other for other, _ in entry.get("onto", {}).values()}:
            rows = _with_devices_of(days[other], rows)
        days[name] = rows
        for attack in entry.get("attacks", ()):
            host, *peers = (moved.get(end, end) for end in (attack["host"], *attack["peers"]))
            title = f"{name} {attack['kinds'][0]}"
            attacks.append(Attack(title, name, host, peers, attack["kinds"]))
        unlisted |= {moved[host] for host in entry.get("incomplete", ())}
    records = pl.concat(days.values()).sort(END, maintain_order=True)
    return Fleet(records, attacks, captures, unlisted)


def hunted(fleet, settings=None):
    """Hunt through the whole day, with no model."""
    leads = hunt(fleet.records, settings or DetectorSettings(), top=LEADS)
    false = [fleet.is_false(lead) for lead in leads]
    above = dict.fromkeys(attack.name for attack in fleet.attacks)
    for attack in fleet.attacks:
        if places := [place for place, lead in enumerate(leads) if attack.is_in(lead)]:
            above[attack.name] = sum(false[: places[0]])
    counts = sorted(count for count in above.values() if count is not None)
    precisions = (true / (true + count) for true, count in enumerate(counts, 1))
    return Hunted(
        found=sum(count <= PATIENCE for count in counts) / len(above),
        average_precision=sum(precisions) / len(above),
        false_above=above,
        false_leads=_false_by_capture(fleet, leads),
        leads=leads,
    )


def detected(fleet, settings=None, *, dirty=False):
    """Train on the morning, and detect in the afternoon. A dirty morning keeps its attacks."""
    morning, afternoon = fleet.records.filter(END < NOON), fleet.records.filter(END >= NOON)
    if not dirty:
        hostile = pl.any_horizontal(attack.rows for attack in fleet.attacks)
        # A lookup takes the datagrams that carried it along.
        morning = morning.filter(~hostile.any().over("id", "src_ip"))
    alerts = alerts_of(train(morning, settings or DetectorSettings()), afternoon)
    due = [attack for attack in fleet.attacks if len(afternoon.filter(attack.rows))]
    kinds = {a.name: sorted({x["rule"]["name"] for x in alerts if a.is_in(x)}) for a in due}
    false = [alert for alert in alerts if fleet.is_false(alert)]
    return Detected(
        found=sum(map(bool, kinds.values())) / len(due),
        named=sum(not set(a.kinds).isdisjoint(kinds[a.name]) for a in due) / len(due),
        false=len(false),
        false_high=sum(alert["rarepath"]["severity"] == "high" for alert in false),
        found_as=kinds,
        false_alerts=_false_by_capture(fleet, alerts),
        alerts=alerts,
    )


def alerts_of(checkpoint, records):
    """The last revision of each alert that no other has absorbed."""
    alerter = Alerter(AlertSettings())
    revisions = [
        a
        for part in Detector(checkpoint, metrics=False).process(records)
        for a in alerter.follow(part, 0)
    ]
    last = {alert["rarepath"]["alert_id"]: alert for alert in revisions + alerter.flush(0)}
    return [alert for alert in last.values() if "merged_into" not in alert["rarepath"]]


class _Home:
    """A capture's home networks, and where in the fleet they go."""

    def __init__(self, number, networks):
        self._number, self._networks = number, list(map(ip_network, networks))

    def moved(self, addresses):
        """The new address of each that is at home. It keeps the end of its old one."""
        new = {}
        for text in addresses:
            old = ip_address(text)
            if any(old in network for network in self._networks):
                if old.version == 4:
                    start, kept = ip_address(f"10.{self._number}.0.0"), 2**16
                else:
                    start, kept = ip_address(f"fd00:0:0:{self._number:x}::"), 2**64
                new[text] = str(start + int(old) % kept)
        return new


def _timed(path, entry):
    """The rows of a capture that fit in the day, from its own hour on."""
    rows = pl.concat(read_files(path, names=Names(entry.get("home", DEFAULT_HOME))))
    first = rows.filter(~col("lookup"))["ts"].min() + entry.get("skip_hours", 0) * HOUR
    if entry.get("benign_rows_only"):
        rows = rows.filter(label=BENIGN)
    start = MIDNIGHT + entry.get("at_hour", 0) * HOUR
    rows = rows.filter(col("ts") >= first).with_columns(col("ts") - first + start)
    return rows.filter(END < MIDNIGHT + DAY)


def _readdressed(rows, moved, capture):
    devices = col("src_device", "dst_device")
    return rows.with_columns(
        col("src_ip", "dst_ip").replace(moved),
        # The id of a device is an address, or else a text that two captures might share.
        devices.replace_strict(moved, default=devices + f"/{capture}", return_dtype=pl.String),
        answers=col("answers").str.split(",").list.eval(pl.element().replace(moved)).list.join(","),
        id=pl.coalesce("id", pl.int_range(pl.len()).cast(pl.String)) + f"/{capture}",
        src_local=pl.lit(None, pl.Boolean),
        dst_local=pl.lit(None, pl.Boolean),
        label=pl.lit(None, pl.String),
        sensor=pl.lit("zeek"),
    )


def _with_devices_of(other, rows):
    """Rows from an address of the other capture belong to the device that had it there."""
    leases = other.filter(col("src_ip").str.starts_with("10.")).select("ts", "src_ip", *DEVICE)
    joined = rows.sort("ts").join_asof(
        leases.sort("ts"), on="ts", by="src_ip", check_sortedness=False
    )
    theirs = pl.when(col("src_ip").is_in(leases["src_ip"].implode()))
    return joined.with_columns(
        theirs.then(f"{name}_right").otherwise(name).alias(name) for name in DEVICE
    ).select(rows.columns)


def _false_by_capture(fleet, alerts):
    false = {}
    for alert in filter(fleet.is_false, alerts):
        false.setdefault(fleet.capture_of(alert), []).append(alert)
    return false


def _hosts(alert):
    return alert.get("host", {}).get("ip", [])


def _texts(value):
    """Every string in a document."""
    if isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _texts(part)
    elif isinstance(value, str):
        yield value
