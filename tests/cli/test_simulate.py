import json

import polars as pl
import pytest

from pipeline.records.simulator import ATTACKS, DAY, Office, simulate, spread

SMALL = ("simulate", "--hosts", 8, "--days", 2, "--seed", 4)
TYPES = {"time": float, "interval": float, "port": int, "count": int, "bool": "T".__eq__}
COLUMNS = {
    "ts": "ts", "uid": "id", "id.orig_h": "src_ip", "id.orig_p": "src_port", "id.resp_h": "dst_ip",
    "id.resp_p": "dst_port", "proto": "proto", "service": "service", "duration": "duration",
    "orig_bytes": "src_bytes", "resp_bytes": "dst_bytes", "conn_state": "conn_state",
    "local_orig": "src_local", "local_resp": "dst_local", "orig_pkts": "src_packets",
    "resp_pkts": "dst_packets",
}  # fmt: skip


def parse(log):
    """The records of a TSV log, typed by its header and without their unset fields."""
    lines = [line.split("\t") for line in log.splitlines()]
    header = {line[0]: line[1:] for line in lines if line[0].startswith("#")}
    return [
        {
            name: TYPES.get(kind, str)(cell)
            for name, kind, cell in zip(header["#fields"], header["#types"], line, strict=True)
            if cell != "-"
        }
        for line in lines[len(header) :]
    ]


@pytest.fixture(scope="module")
def done(rarepath):
    return rarepath(*SMALL)


def test_the_log_holds_exactly_the_simulated_records(done):
    office = Office(8, 2, 4)
    expected = pl.concat(simulate(office, spread(office, DAY, 2 * DAY)))
    records = parse(done.stdout)
    for field, column in COLUMNS.items():
        assert [record.get(field) for record in records] == expected[column].to_list()
    assert [(record["label"], record.get("detailedlabel")) for record in records] == [
        ("Benign", None) if label == "benign" else ("Malicious", label)
        for label in expected["label"]
    ]
    assert f"{len(records):,} simulated records" in done.stderr
    assert all(f"{kind} from 10.0.1." in done.stderr for kind in ATTACKS)


def test_json_in_a_file_says_the_same(rarepath, done, tmp_path):
    path = tmp_path / "conn.json"
    assert rarepath(*SMALL, "--json", "-o", path).stdout == ""
    assert [json.loads(line) for line in path.read_text().splitlines()] == parse(done.stdout)


@pytest.mark.parametrize(("option", "kinds"), [("none", set()), ("scan, order", {"scan", "order"})])
def test_attacks_can_be_chosen(rarepath, option, kinds):
    records = parse(rarepath(*SMALL, "--attacks", option).stdout)
    assert {record.get("detailedlabel") for record in records} == {None, *kinds}


def test_a_mistake_leaves_the_output_file_alone(rarepath, tmp_path):
    path = tmp_path / "conn.log"
    path.write_text("kept")
    failed = rarepath("simulate", "--attacks", "worm", "-o", path, check=False)
    assert failed.returncode == 1 and "no attack is named 'worm'" in failed.stderr
    assert path.read_text() == "kept"
