"""The public folders of Zeek logs as records, and attacks by name to add to them."""

import gzip
import random

from tests.records.name_logs import conn, dns, ssl
from tests.records.samples import START

BEACON_HOST, TUNNEL_HOST, RESOLVER = "192.168.1.102", "192.168.1.103", "192.168.1.1"
BEACON_DOMAIN, TUNNEL_DOMAIN = "cdn-sync.example", "relay.example"
ADDRESSES = [f"198.18.{7 * n}.{40 + n}" for n in range(6)]
CUT = 1_258_578_000  # 21:00 UTC: M57's first 13 hours are the baseline, and 11 follow

_NUMBERS = {"time": float, "interval": float, "port": int, "count": int}


def records_in(folder):
    """Every row of every log, with its values as Zeek's JSON has them."""
    records = []
    for path in sorted(folder.glob("*.log.gz")):
        for line in gzip.decompress(path.read_bytes()).decode(errors="replace").split("\n"):
            cells = line.split("\t")
            if cells[0] == "#fields":
                names = cells[1:]
            elif cells[0] == "#types":
                types = [_NUMBERS.get(name, str) for name in cells[1:]]
            elif line and not line.startswith("#"):
                row = zip(names, types, cells, strict=True)
                records.append({name: kind(cell) for name, kind, cell in row if cell != "-"})
    return records


def beacon(start, count=72, client=BEACON_HOST, name=f"api.{BEACON_DOMAIN}", resolved=True):
    """Every five minutes, to any of six addresses."""
    rng, records = random.Random(0), []
    for n in range(count):
        at, server = start - START + 300 * n + rng.uniform(-20, 20), rng.choice(ADDRESSES)
        if resolved:
            records += lookup(at - 0.1, name, f"Dbeacon{n}", client, server)
        records.append(ssl(at + 0.05, name, f"Cbeacon{n}", server, client=client))
        sizes = {"orig_bytes": rng.randint(600, 900), "resp_bytes": rng.randint(3000, 5000)}
        records.append(conn(at, f"Cbeacon{n}", server, client=client, **sizes))
    return records


def tunnel(start, count=240, gap=60, length=30, client=TUNNEL_HOST, resolver=RESOLVER):
    rng, records = random.Random(0), []
    for n in range(count):
        name = f"{rng.randbytes(length // 2).hex()}.{TUNNEL_DOMAIN}"
        at = start - START + gap * n + rng.uniform(0, 5)
        records += lookup(at, name, f"Dtunnel{client}-{n}", client, resolver=resolver)
    return records


def lookup(at, name, uid, client, *answers, resolver=RESOLVER):
    sizes = {"orig_bytes": 18 + len(name), "resp_bytes": 50 + len(name), "duration": 0.03}
    sizes |= {"orig_pkts": 1, "resp_pkts": 1}
    asked = dns(at, name, *answers, uid=uid, server=resolver, client=client)
    return [asked, conn(at, uid, resolver, 53, client, **sizes)]


def as_written(records):
    """In the order of one stream: a connection is logged some seconds after its end."""

    def written(record):
        return record["ts"] + (record.get("duration", 0) + 5) * ("conn_state" in record)

    return sorted(records, key=written)


def m57(data):
    """The baseline, and the rest of the day with a beacon and a tunnel."""
    day = records_in(data / "zeek-folders/m57")
    added = beacon(CUT + 3600) + tunnel(CUT + 7200)
    rest = [record for record in day if record["ts"] >= CUT] + added
    return as_written(record for record in day if record["ts"] < CUT), as_written(rest)
