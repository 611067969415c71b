"""The labelled public data sets, and the tables that the manual has of them."""

import re
from pathlib import Path

import polars as pl

from pipeline.records import Tally, read_files

# Each set's file, and the file to train on if that is another.
PUBLIC = {
    "KDD'99": ["kdd99/kddcup.data_10_percent.gz"],
    "NSL-KDD": ["nsl-kdd/KDDTest+.txt.gz", "nsl-kdd/KDDTrain+.txt.gz"],
    "iot23-34-1": ["captures/iot23-34-1.conn.log.labeled.gz"],
    "iot23-8-1": ["captures/iot23-8-1.csv.gz"],
    "iot23-20-1": ["captures/iot23-20-1.csv.gz"],
    "ctu-botnet-4": ["captures/ctu-botnet-4.conn.log.labeled.gz"],
    "ctu-normal-40": ["captures/ctu-normal-40.conn.log.labeled.gz"],
    "ctu-normal-43": ["captures/ctu-normal-43.conn.log.labeled.gz"],
    "ctu-benign-2023": ["captures/ctu-benign-2023.conn.log.labeled.gz"],
}


def read(folder, name):
    return [pl.concat(read_files([folder / file], Tally())) for file in PUBLIC[name]]


def markdown(header, rows):
    rule = ["---", *["---:"] * (len(header) - 1)]
    return "".join(f"| {' | '.join(map(str, row))} |\n" for row in (header, rule, *rows))


def publish(tables, pages):
    """Print the tables, and put each in the place that a comment marks for it on the pages."""
    marked = {name: f"<!-- table: {name} -->\n\n{table}" for name, table in tables.items()}
    print(*marked.values(), sep="\n")
    for page in map(Path, pages):
        old = r"<!-- table: (\w+) -->\n\n(?:\|.*\n)*"
        page.write_text(re.sub(old, lambda found: marked.get(found[1], found[0]), page.read_text()))
