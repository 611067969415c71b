import gzip
import random

import pytest

from pipeline.errors import RarepathError
from pipeline.records import order, stream
from tests.records import samples as s
from tests.records.samples import jsonl, read, zeek_log


def at(*seconds):
    return [s.ZEEK | {"ts": s.START + second} for second in seconds]


def fill(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def test_logs_at_any_depth_are_read_in_order_of_time_and_other_files_are_counted(tmp_path):
    files = {
        "a.log": zeek_log(*at(50, 60)),
        "z/y/x/conn.gz": gzip.compress(jsonl(*at(10, 20)).encode()),
        "z/weird.log": zeek_log({"ts": 1.5, "uid": "C1", "name": "odd"}),
        "z/notes.txt": "Taken on 5.3.2024\n",
        "z/trace.pcap": b"\xd4\xc3\xb2\xa1" + bytes(99),
        "z/image.png": random.Random(0).randbytes(9999),
        "empty": "",
    }
    (fill(tmp_path, files) / "z/loop").symlink_to(tmp_path)
    (tmp_path / "current.log").symlink_to(tmp_path / "a.log")
    result = read(tmp_path)
    assert (result.frame["ts"] - s.START).to_list() == [10, 20, 50, 60]
    assert str(result.tally) == "4 read, 0 skipped, 0 rejected; 5 other files skipped"


@pytest.mark.parametrize("seed", range(2))
def test_logs_of_the_same_period_are_merged(seed, tmp_path, monkeypatch):
    monkeypatch.setattr(stream, "PIECE_BYTES", 3000)
    rng, seconds = random.Random(seed), [[], [], [], []]
    for second in range(200):
        seconds[rng.randrange(2) + second // 70].append(second)
    fill(tmp_path, {f"{-n}.log": zeek_log(*at(*own)) for n, own in enumerate(seconds)})
    assert (read(tmp_path).frame["ts"] - s.START).to_list() == list(range(200))
    monkeypatch.setattr(order, "MERGED_AT_ONCE", 2)
    assert (read(tmp_path).frame["ts"] - s.START).to_list() == list(range(200))


def test_flows_far_down_a_file_of_other_events_are_found(tmp_path):
    alerts = [s.SURICATA | {"event_type": "alert"}] * 300
    assert read(fill(tmp_path, {"eve.json": jsonl(*alerts, s.SURICATA)})).tally.read == 1


def test_a_log_of_bad_rows_is_reported_and_not_passed_over(tmp_path):
    with pytest.raises(RarepathError, match=r"conn\.log, line 3: ts 'noon'"):
        read(fill(tmp_path, {"conn.log": zeek_log(s.ZEEK | {"ts": "noon"})}))


def test_a_wrong_time_in_one_log_does_not_hold_the_rest_of_it_back(tmp_path):
    files = {"1.log": zeek_log(*at(1, 3e8, 2, 3)), "2.log": zeek_log(*at(4, 5))}
    assert (read(fill(tmp_path, files)).frame["ts"] - s.START).to_list() == [1, 3e8, 2, 3, 4, 5]
