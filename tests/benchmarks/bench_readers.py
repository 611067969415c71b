"""The readers' CPU time on one core, and how time and memory grow with the input."""

import csv
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

os.environ["POLARS_MAX_THREADS"] = "1"

from pipeline.records import Tally, native_lines, parse_messages, read_files
from tests.benchmarks.targets import TURNS
from tests.records import samples as s

MESSAGES = 5000
ROWS = 200_000


def connections(count):
    """Zeek records, of which a fifth are probes with unset fields and a twentieth IPv6."""
    rng = random.Random(0)
    for n in range(count):
        record = s.ZEEK | {
            "ts": round(s.START + n / 70, 6),
            "uid": f"C{rng.getrandbits(68):017x}",
            "id.orig_h": f"10.0.{rng.randrange(4)}.{rng.randrange(250)}",
            "id.orig_p": rng.randrange(32768, 61000),
            "id.resp_h": f"2001:db8::{n % 9999 + 1:x}" if n % 20 == 0 else f"192.0.2.{n % 250}",
            "duration": round(rng.expovariate(1), 6),
            "resp_bytes": rng.randrange(100_000),
        }
        yield record | ({} if n % 5 else dict.fromkeys(("service", "duration", "resp_bytes")))


def microseconds(work, count):
    """The least CPU time per record of several runs."""
    times = []
    for _ in range(1 + 2 * TURNS):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times) / count * 1e6


def drain(path):
    return sum(batch.height for batch in read_files([path], Tally()))


def split(path, separator):
    with path.open(newline="") as file:
        return sum(1 for _ in csv.reader(file, delimiter=separator))


def show(name, ours, baseline, theirs):
    print(f"{name:24} {ours:5.1f} µs a record; {baseline} alone {theirs:5.1f}", flush=True)


def messages():
    set_fields = ({k: v for k, v in r.items() if v is not None} for r in connections(MESSAGES))
    zeek = [json.dumps(record, separators=(",", ":")).encode() for record in set_fields]
    for name, values in {
        "Zeek JSON messages": zeek,
        "native JSON messages": native_lines(parse_messages(zeek).frame),
        "Suricata messages": [json.dumps(s.SURICATA).encode()] * MESSAGES,
    }.items():
        ours = microseconds(lambda values=values: parse_messages(values), MESSAGES)
        theirs = microseconds(lambda values=values: list(map(json.loads, values)), MESSAGES)
        show(name, ours, "json.loads", theirs)
    print(
        f"a call with one message  {microseconds(lambda: parse_messages(zeek[:1]), 1000):5.1f} ms"
    )


def files(folder):
    log, kdd = folder / "conn.log", folder / "kdd.csv"
    log.write_text(s.zeek_log(*connections(ROWS)))
    kdd.write_text(f"{s.KDD_ROW},normal.\n" * ROWS)
    for name, path, separator in (("Zeek TSV file", log, "\t"), ("KDD file", kdd, ",")):
        ours = microseconds(lambda path=path: drain(path), ROWS)
        theirs = microseconds(lambda path=path, by=separator: split(path, by), ROWS)
        show(name, ours, "csv.reader", theirs)
    for copies in (2, 20):
        command = [sys.executable, "-m", __spec__.name, *[log] * copies]
        subprocess.run(command, check=True)


def growth(paths):
    start = time.process_time()
    count = sum(batch.height for batch in read_files(paths, Tally()))
    seconds = time.process_time() - start
    status = Path("/proc/self/status").read_text()
    peak = int(status.partition("VmHWM:")[2].split()[0]) >> 10  # getrusage would count the parent
    print(f"{count:9,} Zeek rows      {seconds:5.1f} s, at most {peak} MB", flush=True)


if __name__ == "__main__":
    if sys.argv[1:]:
        growth(sys.argv[1:])
    else:
        messages()
        with tempfile.TemporaryDirectory() as folder:
            files(Path(folder))
