"""What names and devices add to reading, in CPU time for each connection of a thousand clients."""

import random
import tempfile
from functools import partial
from pathlib import Path

from tests.benchmarks import targets
from tests.benchmarks.bench_readers import drain, microseconds, show
from tests.records.name_logs import conn, dhcp, dns, ssl, write_logs

HOSTS = 1000


def address(host):
    return f"10.0.{host >> 8}.{host & 255}"


def mac(host):
    return f"00:00:5e:00:{host >> 8:02x}:{host & 255:02x}"


def visits(count):
    """For each connection: its host, its row, and its own DNS answer and SNI."""
    rng = random.Random(0)
    for n in range(count):
        host, site = rng.randrange(HOSTS), int(rng.paretovariate(0.3)) % 50_000
        client, server = address(host), f"198.18.{site >> 8}.{site & 255}"
        name, uid, at = f"www.site{site}.example", f"C{n}", n / 20
        named = (
            dns(at, name, server, uid=f"D{n}", client=client),
            ssl(at + 0.2, name, uid, server, client=client),
        )
        yield host, conn(at + 0.1, uid, server, client=client), named


def measure(name, records, count):
    with tempfile.TemporaryDirectory() as temporary:
        whole = write_logs(Path(temporary, "whole"), records)
        flows = [
            {k: v for k, v in r.items() if "l2" not in k} for r in records if "conn_state" in r
        ]
        bare = write_logs(Path(temporary, "bare"), flows)
        ours, alone = (microseconds(partial(drain, folder), count) for folder in (whole, bare))
    show(f"{name}, {count:,}", ours, "conn.log", alone)
    return ours, f"{alone:.1f} µs for conn.log alone"


if __name__ == "__main__":
    for count in (50_000, 200_000):
        rows = list(visits(count))
        records = [r for _, flow, named in rows for r in (*named, flow)]
        targets.NAMES.record(*measure("DNS and SNI", records, count))  # the last one is shown
    leases = [dhcp(0, f"pc{host}", address(host), mac(host)) for host in range(HOSTS)]
    measure("leases", leases + [flow for _, flow, _ in rows], count)
    router = {"resp_l2_addr": mac(HOSTS)}
    measure("MACs", [flow | router | {"orig_l2_addr": mac(host)} for host, flow, _ in rows], count)
