"""What 5,000 allow rules add to the CPU time of `rarepath detect`, as a whole process."""

import random
import tempfile
from pathlib import Path
from statistics import median

import polars as pl

from pipeline.alerts.allow_list import AllowList
from pipeline.alerts.rules import Rule
from pipeline.records.simulator import DAY, Office, conn_log, simulate
from tests.benchmarks import targets
from tests.benchmarks.bench_embedded import rarepath

RULES = 5000
OFFICE = Office(500, 4)


def rules(records):
    """Of five shapes. One in ten is about a flow of the log, and the others about strangers."""
    draw, flows = random.Random(0), records.sample(RULES, seed=0).to_dicts()
    for number, flow in enumerate(flows):
        stranger = f"{draw.randrange(11, 99)}.{number // 256}.{number % 256}"
        peer = flow["dst_ip"] if number % 50 < 5 else f"{stranger}.1"
        shapes = [
            {"destination": peer, "port": flow["dst_port"] or 0},
            {"source": flow["src_ip"], "destination": peer, "protocol": flow["proto"]},
            {"network": f"{stranger}.0/24"},
            {"domain": f"site{number}.example"},
            {"source": flow["src_ip"], "port": f"{number}-{number + 9}", "kind": "scan"},
        ]
        yield Rule(**shapes[number % len(shapes)], reason="benchmark")


def main():
    records = pl.concat(simulate(OFFICE))
    names = pl.format("www.site{}.example", pl.col("dst_ip").hash(0) % (10 * RULES))
    records = records.with_columns(server_name=pl.when(pl.col("dst_port") == 443).then(names))
    with tempfile.TemporaryDirectory() as folder:
        past, log, model, listed = (Path(folder, n) for n in ("past", "log", "model", "allow"))
        past.write_text("".join(conn_log([records.filter(pl.col("ts") < OFFICE.start + DAY)])))
        records.drop("label").write_ndjson(log)
        listed.write_text(AllowList(rules=rules(records)).to_json())
        rarepath("train", past, "--model", model)
        detect = ("detect", log, "--model", model)
        rarepath(
            "detect", past, "--model", model, "--allow-list", listed
        )  # which compiles the kernels
        # In turns, so that a slow minute slows both sides.
        pairs = [
            (rarepath(*detect), rarepath(*detect, "--allow-list", listed))
            for _ in range(targets.TURNS)
        ]
    without, with_rules = map(median, zip(*pairs, strict=True))
    print("| Records | CPU with no rules | With 5,000 | Ratio |\n" + "| --- " * 4 + "|")
    ratio = with_rules / without
    print(f"| {len(records):,} | {without:.1f} s | {with_rules:.1f} s | {ratio:.2f} |")
    targets.ALLOW_RULES.record(ratio, f"{with_rules:.1f} s against {without:.1f} s")


if __name__ == "__main__":
    main()
