"""However its rows and files are arranged, a log gives the records of the sorted file."""

import gzip
import json
import random

import numpy as np
import polars as pl
import pytest

from pipeline.errors import RarepathError
from pipeline.records import Tally, order, read_files, small_files, stream
from pipeline.records.health import HealthCheck
from pipeline.records.times import latest_so_far
from tests.records import samples as s
from tests.records.name_logs import conn, dns
from tests.records.samples import jsonl, read, table, zeek_log
from tests.records.test_folders import at, fill

RECORDS = [record | {"uid": f"C{n}"} for n, record in enumerate(at(*range(0, 36_000, 120)))]
IDS = [record["uid"] for record in RECORDS]
YEAR_2089 = 3_755_000_000.0
ORDERS = {
    "newest first": RECORDS[::-1],
    "no order": random.Random(0).sample(RECORDS, len(RECORDS)),
    "one hour misplaced": [*RECORDS[:100], *RECORDS[130:], *RECORDS[100:130]],
}


@pytest.fixture(params=["small", "large"])
def size(request, monkeypatch):
    """A large file is parsed in pieces, and its sorted runs are merged in several levels."""
    if request.param == "large":
        monkeypatch.setattr(small_files, "SMALL_BYTES", 100)
        monkeypatch.setattr(stream, "PIECE_BYTES", 5000)
        monkeypatch.setattr(order, "MERGED_AT_ONCE", 3)
        monkeypatch.setattr(order, "SPOOLED_ROWS", 16)


@pytest.mark.parametrize("arranged", ORDERS)
def test_a_log_that_is_out_of_order_gives_the_sorted_records(arranged, size):
    result = read(gzip.compress(zeek_log(*ORDERS[arranged]).encode()))
    assert result.records == read(zeek_log(*RECORDS)).records
    assert result.tally.read == len(RECORDS)


def test_arrays_and_parquet_are_sorted_too(tmp_path):
    pl.DataFrame(RECORDS[::-1]).drop("tunnel_parents").write_parquet(tmp_path / "log")
    assert read(tmp_path / "log").frame["id"].to_list() == IDS
    assert read(json.dumps(RECORDS[::-1], indent=1)).frame["id"].to_list() == IDS


def test_a_few_seconds_with_the_newest_first_are_sorted():
    assert read(jsonl(*at(*range(20, 0, -1)))).frame["ts"].is_sorted()


def test_a_sensors_own_delays_and_a_log_sorted_by_start_keep_their_order(size):
    rng = random.Random(0)
    delayed = sorted(RECORDS, key=lambda record: record["ts"] + rng.choice([5, 60, 600]))
    by_start = [record | {"duration": rng.choice([1, 20_000])} for record in RECORDS]
    for records in (delayed, by_start):
        assert read(zeek_log(*records)).frame["line"].is_sorted()


@pytest.mark.parametrize("arranged", ORDERS)
def test_the_pages_of_an_export_are_put_in_order(arranged, size, tmp_path):
    pages = {f"{n}.csv": table(*ORDERS[arranged][n : n + 30]) for n in range(0, len(RECORDS), 30)}
    assert read(fill(tmp_path, pages)).frame["id"].to_list() == IDS


@pytest.mark.parametrize("mixed", [False, True])
def test_names_that_are_out_of_order_name_the_same_flows(mixed, size, tmp_path):
    """One address changes its name every hour."""
    lookups = [dns(3600 * n, f"site{n}.example", "192.0.2.7", uid=f"D{n}") for n in range(20)]
    flows = [conn(3600 * n + 1, f"C{n}", "192.0.2.7") for n in range(20)]
    files = {"conn.log": jsonl(*flows[::-1]), "dns.log": jsonl(*lookups[::-1])}
    found = read(fill(tmp_path, {"all.json": "".join(files.values())} if mixed else files)).frame
    assert found.filter(~pl.col("lookup"))["domain"].to_list() == [
        f"site{n}.example" for n in range(20)
    ]


def test_a_real_log_in_no_order_is_sorted(data):
    flows = read(data / "formats/suricata/unordered.eve.json.gz").frame.filter(~pl.col("lookup"))
    assert (flows["ts"] + flows["duration"]).is_sorted()


@pytest.mark.parametrize("place", [0, 50, 98, 100])
@pytest.mark.parametrize("count", [1, 2, 5])
def test_rows_dated_2089_do_not_move_the_clock(place, count):
    times = np.insert(s.START + np.arange(100.0), place, [YEAR_2089] * count)
    assert latest_so_far(times, times)[-1] == s.START + 99


def test_a_gap_of_weeks_moves_the_clock():
    times = s.START + np.append(np.arange(100.0), 2e6 + np.arange(3))
    assert latest_so_far(times, times).tolist() == times.tolist()


def test_rows_dated_2089_hold_back_no_other_row(size, tmp_path):
    wrong = [s.ZEEK | {"ts": YEAR_2089, "uid": "wrong"}] * 2
    files = {"1.log": zeek_log(*RECORDS[:60:2], *wrong, *RECORDS[60::2])}
    found = read(fill(tmp_path, files | {"2.log": zeek_log(*RECORDS[1::2])})).frame["id"]
    assert found.filter(found != "wrong").to_list() == IDS


def test_small_files_come_as_one_batch_and_are_each_read_as_if_alone(tmp_path):
    reordered = [dict(reversed(record.items())) for record in RECORDS[20:40]]
    files = {
        "a.log.gz": gzip.compress(zeek_log(*RECORDS[:20]).encode()),
        "b.csv": table(*reordered, reordered[0] | {"ts": "noon"}),
        "c.log": "".join(s.row(record, "\t") for record in RECORDS[40:60]),  # with no header
        "d.json": jsonl(*RECORDS[60:80]).strip(),
    }
    alone = [read(content).frame for content in files.values()]
    fill(tmp_path, files)
    for paths in ([tmp_path], sorted(tmp_path.iterdir())):
        tally = Tally()
        [batch] = read_files(paths, tally)
        assert batch.equals(pl.concat(alone))
        assert tally.first_rejection.startswith(f"{tmp_path / 'b.csv'}, line 22: ts 'noon'")


def test_a_damaged_file_is_an_error_once_the_others_are_read(tmp_path):
    damaged = gzip.compress(zeek_log(*RECORDS[100:200]).encode())[:10] + bytes(range(255, 0, -1))
    files = {"1.log": zeek_log(*RECORDS[:100]), "2.gz": damaged, "3.log": zeek_log(*RECORDS[200:])}
    ids = []
    with pytest.raises(RarepathError, match=r"2\.gz: the compressed data is damaged"):
        for batch in read_files(fill(tmp_path, files)):
            ids += batch["id"].to_list()
    assert ids == IDS[:100] + IDS[200:]


@pytest.mark.parametrize("rows", [1, 40, 1000])
@pytest.mark.parametrize("arranged", ["in order", "newest first", "no order"])
def test_a_stream_that_is_out_of_order_gets_one_notice(arranged, rows):
    flows = read(zeek_log(*RECORDS)).frame
    flows = flows[[IDS.index(record["uid"]) for record in ORDERS.get(arranged, RECORDS)]]
    health, said = HealthCheck(), []
    for batch in flows.iter_slices(rows):
        health.count(batch)
        said += health.new_notices()
    assert ["out of order" in notice for notice in said] == [True] * (arranged in ORDERS)


@pytest.mark.parametrize("write", [zeek_log, table, jsonl])
def test_a_gzip_that_is_damaged_anywhere_is_never_passed_over_in_silence(write, tmp_path):
    packed = gzip.compress(write(*RECORDS[:40]).encode())
    for place in range(12, len(packed) - 12, 23):
        damaged = packed[:place] + bytes([packed[place] ^ 0x55]) + packed[place + 1 :]
        tally = Tally(on_failure=lambda _: None)
        list(read_files(fill(tmp_path, {"a.gz": damaged, "b.log": jsonl(s.ZEEK)}), tally))
        assert tally.failures, place
