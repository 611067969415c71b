"""A small office whose laptops may change their addresses, as logs with leases or with MACs."""

import random

import orjson
import polars as pl

from pipeline.records import native_lines
from pipeline.records.simulator import DAY, Office, simulate

OFFICE = Office(hosts=8, days=12)
HOUR, MONDAY = 3600, OFFICE.start + 7 * DAY  # the first day after training
LAPTOP, ADMIN, PC = "10.0.1.5", "10.0.1.6", "10.0.1.7"
SERVER, STRANGER, ROUTER = "10.0.0.12", "203.0.113.77", "00:00:5e:00:53:fe"


def mac_of(host):
    return f"00:00:5e:00:53:{int(host.split('.')[3]):02x}"


def flow(time, client, server, port, sent=1300, received=2600, seconds=0.4, **other):
    return {
        "ts": time, "duration": seconds, "id": f"C{time}", "sensor": "zeek", "proto": "tcp",
        "src_ip": client, "src_port": 20_000 + int(time) % 40_000, "dst_ip": server,
        "dst_port": port, "state": "SF", "service": {22: "ssh", 443: "ssl", 445: "smb"}[port],
        "src_bytes": sent, "src_packets": 6 + sent // 1400,
        "dst_bytes": received, "dst_packets": 6 + received // 1400, **other,
    }  # fmt: skip


def lease(time, host, address):
    """For the machine that had the address `host` during training."""
    name = f"pc-{host.split('.')[3]}"
    return {"ts": time, "mac": mac_of(host), "host_name": name, "assigned_addr": address}


def lookup(time, client, name, address):
    ends = {"id.orig_h": client, "id.orig_p": 50_000, "id.resp_h": "10.0.0.10", "id.resp_p": 53}
    return {
        "ts": time,
        "uid": f"D{time}",
        **ends,
        "proto": "udp",
        "query": name,
        "answers": address,
    }


def usual_records():
    """The office's own flows, each workstation's lease, and the administrator's SSH sessions."""
    flows, chance = pl.concat(simulate(OFFICE)), random.Random(0)
    lines = zip(native_lines(flows), flows["ts"], strict=True)
    records = [orjson.loads(line) | {"ts": time} for line, time in lines]
    records += [lease(OFFICE.start - HOUR, *[OFFICE.address(n)] * 2) for n in range(OFFICE.hosts)]
    for day in (0, 1, 2, 3, 4, 7, 8, 9, 10, 11):
        times = (OFFICE.start + day * DAY + chance.uniform(9, 17) * HOUR for _ in range(4))
        records += [flow(time, ADMIN, SERVER, 22, 9000, 40_000, 300) for time in times]
    return records


def hourly_beacon(host):
    """In the five working days after training."""
    chance = random.Random(1)
    hours = (24 * day + hour + chance.uniform(0, 0.1) for day in range(5) for hour in range(9, 17))
    return [flow(MONDAY + hour * HOUR, host, STRANGER, 443) for hour in hours]


def moved(records, host, address_on):
    """From MONDAY on, `host` gets the address `address_on(day)` at each midnight."""

    def readdressed(record):
        day = int((record["ts"] - MONDAY) // DAY)
        ends = [end for end in ("src_ip", "dst_ip") if day >= 0 and record.get(end) == host]
        return record | dict.fromkeys(ends, address_on(day))

    leases = [lease(MONDAY + day * DAY, host, address_on(day)) for day in range(5)]
    return [*leases, *map(readdressed, records)]


def roaming(records):
    return moved(records, LAPTOP, lambda day: f"10.0.1.{100 + day}")


def as_written(records):
    return sorted(records, key=lambda record: record["ts"] + (record.get("duration") or 0))


def write(path, records):
    path.write_bytes(b"".join(orjson.dumps(record) + b"\n" for record in as_written(records)))
    return path


def before_and_after(records):
    return [[r for r in records if (r["ts"] >= MONDAY) == later] for later in (False, True)]


def about(alerts, kind, peer):
    """The alerts of this kind that name this peer, by address or by domain."""
    return [
        alert
        for alert in alerts
        if alert["rule"]["name"] == kind
        and peer in (*alert["related"]["ip"], alert.get("destination", {}).get("domain"))
    ]
