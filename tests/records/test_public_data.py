"""The publishers' files, against their published counts and a plain reading of their text."""

import gzip
import re

import pytest

from tests.records.samples import read

# Read, skipped and rejected.
COUNTS = {
    "kdd99/kddcup.data_10_percent.gz": (494_021, 0, 0),
    "nsl-kdd/KDDTrain+.txt.gz": (125_973, 0, 0),
    "nsl-kdd/KDDTrain+_20Percent.txt.gz": (25_192, 0, 0),
    "nsl-kdd/KDDTest+.txt.gz": (22_544, 0, 0),
    "nsl-kdd/KDDTest+.arff.gz": (22_544, 0, 0),
    "nsl-kdd/KDDTest-21.txt.gz": (11_850, 0, 0),
    "captures/iot23-34-1.conn.log.labeled.gz": (23_145, 0, 0),
    "captures/iot23-8-1.csv.gz": (10_403, 0, 0),
    "captures/iot23-20-1.csv.gz": (3_209, 0, 0),
    "captures/ctu-normal-40.conn.log.labeled.gz": (5_663, 0, 0),
    "captures/ctu-normal-43.conn.log.labeled.gz": (9_048, 0, 0),
    "captures/ctu-botnet-4.conn.log.labeled.gz": (22_913, 0, 0),
    "captures/ctu-benign-2023.conn.log.labeled.gz": (7_124, 0, 0),
    "captures/rita-3days.conn.log.gz": (105_918, 0, 0),
    "formats/zeek/bro2-2014.conn.log": (360, 0, 0),
    "formats/zeek/epoch.conn.log": (50, 0, 0),
    "formats/zeek/epoch-with-_path.conn.log": (29, 0, 0),
    "formats/zeek/metron-tagged.json": (3, 28, 0),
    "formats/zeek/truncated.conn.log": (58, 0, 1),
    "formats/suricata/idps-test7.eve.json.gz": (333, 70, 0),
    "formats/argus/comma.binetflow.gz": (6_751, 0, 0),
    "formats/argus/tab.binetflow": (296, 4, 0),
    "formats/nfdump/nfdump-1.7.1.csv.gz": (4_593, 1, 0),
    "formats/nfdump/nfdump-1.7.1.json.gz": (4_593, 0, 0),
    "formats/cicflowmeter/dapt-monday-first500.csv.gz": (500, 0, 0),
}


@pytest.mark.parametrize("name", COUNTS)
def test_counts(data, name):
    tally = read(data / name).tally
    assert (tally.read, tally.skipped + tally.names, tally.rejected) == COUNTS[name]


def test_zeek_values_equal_a_plain_split(data):
    path = data / "captures/iot23-34-1.conn.log.labeled.gz"
    with gzip.open(path, "rt") as file:
        rows = [re.split("\t|   ", line) for line in file if not line.startswith("#")]
    frame = read(path).frame
    for name, index, kind in (
        ("ts", 0, float), ("src_ip", 2, str), ("dst_port", 5, int), ("duration", 8, float),
        ("src_bytes", 9, int), ("conn_state", 11, str), ("dst_packets", 18, int),
    ):  # fmt: skip
        assert frame[name].to_list() == [None if r[index] == "-" else kind(r[index]) for r in rows]


def test_nfdump_csv_and_json_hold_the_same_flows(data):
    csv, json = (read(data / f"formats/nfdump/nfdump-1.7.1.{x}.gz").frame for x in ("csv", "json"))
    assert csv.drop("ts", "line").equals(json.drop("ts", "line"))
    assert csv["ts"].equals(json["ts"].floor())  # the CSV has whole seconds
    assert (csv["src_bytes"].sum(), csv["src_packets"].sum()) == (241_025, 4_652)  # its summary


def test_arff_and_text_hold_the_same_rows(data):
    arff, text = (read(data / f"nsl-kdd/KDDTest+.{kind}.gz").frame for kind in ("arff", "txt"))
    assert arff.drop("label", "line").equals(text.drop("label", "line"))
    assert (arff["label"] == "benign").equals(text["label"] == "benign")
