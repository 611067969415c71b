"""Rolling reads against the plain truth: over all runs, each record that was written comes once."""

import gzip
import os
import random
from collections import Counter
from itertools import islice

import pytest

from pipeline.records import Tally, bookmarks, logs, read_files, small_files, stream
from pipeline.records.bookmarks import Bookmarks, SavedBookmarks

HEADER = "ts,src_ip,dst_ip,dst_port,proto,src_bytes\n"


@pytest.fixture(autouse=True, params=[0, small_files.SMALL_BYTES], ids=["apart", "together"])
def small(request, monkeypatch):
    """Files are parsed apart, as large ones are, or together."""
    monkeypatch.setattr(small_files, "SMALL_BYTES", request.param)
    monkeypatch.setattr(logs, "MIN_BATCH", 1)
    monkeypatch.setattr(bookmarks, "BLOCK_RECORDS", 8)
    monkeypatch.setattr(bookmarks, "RECENT_RECORDS", 200)
    monkeypatch.setattr(stream, "PIECE_BYTES", 1500)


def rows(numbers):
    """A row's number is its last cell, so half a line is a valid row with a wrong number."""
    return "".join(f"{1_700_000_000 + n},10.0.0.1,192.0.2.1,443,tcp,{n}\n" for n in numbers)


def settle(path):
    os.utime(path, (0, 0))


class Runs:
    def __init__(self):
        self.saved, self.taken = SavedBookmarks(), []

    def run(self, *paths, batches=None):
        self.marks, self.tally, before = Bookmarks(self.saved), Tally(), len(self.taken)
        paths = self.marks.with_rotated(paths)
        for batch in islice(read_files(paths, self.tally, bookmarks=self.marks), batches):
            self.taken += self.marks.take(batch)["src_bytes"].to_list()
        self.saved = self.marks.saved(all_taken=batches is None)
        return self.taken[before:]


class Sensor:
    """Writes a log a few bytes at a time, and rotates it as Zeek or logrotate would."""

    def __init__(self, folder, first, random):
        self.folder, self.random, self.numbers = folder, random, range(first, first)
        self.log, self.unwritten = folder / "conn.log", ""
        folder.mkdir()
        self.log.write_text(HEADER)
        self.write()

    def write(self, whole=False):
        end = self.numbers.stop + self.random.randint(2, 30)
        text = self.unwritten + rows(range(self.numbers.stop, end))
        cut = len(text) - self.random.randint(0, 0 if whole else 6)
        self.numbers, self.unwritten = range(self.numbers.start, end), text[cut:]
        with self.log.open("a") as file:
            file.write(text[:cut])

    def rotate(self):
        """Gives way after each step, since a run may come between any two."""
        self.write(whole=True)
        old, content = self.folder / f"conn.{self.numbers.stop}.log", self.log.read_bytes()
        if self.random.random() < 0.5:
            self.log.rename(old)
        else:  # copytruncate
            old.write_bytes(content)
            yield
        self.log.write_text(HEADER)
        yield
        packed, zipped = old.with_suffix(".gz"), gzip.compress(content)
        packed.write_bytes(zipped[: len(zipped) * 2 // 3])
        yield
        packed.write_bytes(zipped)
        settle(packed)
        yield
        old.unlink()


@pytest.mark.parametrize("seed", range(4))
def test_growth_rotation_retries_and_early_ends_take_each_record_once(tmp_path, seed):
    chance, runs = random.Random(seed), Runs()
    sensors = [Sensor(tmp_path / str(first), first, chance) for first in (1000, 5000)]
    for _ in range(12):
        sensor = chance.choice(sensors)
        for _ in sensor.rotate() if chance.random() < 0.4 else [sensor.write()]:
            if chance.random() < 0.6:
                runs.run(tmp_path, batches=chance.choice([None, None, 1]))
    for sensor in sensors:
        sensor.write(whole=True)
    runs.run(tmp_path)
    assert Counter(runs.taken) == Counter(n for sensor in sensors for n in sensor.numbers)
    assert runs.run(tmp_path) == []


@pytest.mark.parametrize(
    "rotated",
    [
        "current/conn.log.{}",
        "current/conn.log-2026010{}.gz",
        "current/conn.2026-01-05-0{}-00-00.log",
        "2026-01-05/conn.0{0}:00:00-0{0}:59:59.log.gz",
    ],
)
def test_a_log_that_is_named_alone_is_followed_through_rotation(tmp_path, rotated):
    def write(name, numbers):
        content = (HEADER + rows(numbers)).encode()
        (path := tmp_path / name).parent.mkdir(exist_ok=True)
        path.write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
        os.utime(path, (numbers[-1], numbers[-1]))
        return path

    runs = Runs()
    write(rotated.format(3), range(10))  # from before the first run, and never asked for
    runs.run(write("current/conn.log", range(10, 20)))
    write(rotated.format(2), range(10, 30))
    write(rotated.format(1), range(30, 40))
    write("current/conn.2.log", range(90, 99))  # another sensor's
    log = write("current/conn.log", range(40, 50))
    runs.run(log, batches=1)
    runs.run(log)
    assert runs.taken == [*range(10, 50)]


def test_old_logs_are_known_when_joined_and_recent_ones_however_they_are_cut(tmp_path):
    runs, log = Runs(), tmp_path / "log"
    for numbers in (range(500), range(500, 1001)):
        log.write_text(HEADER + rows(numbers))
        assert runs.run(log) == [*numbers]
    for numbers in (range(1003), range(903, 1010), [1011, *range(990, 900, -3), 1010]):
        log.write_text(HEADER + rows(numbers))
        runs.run(log)
    assert sorted(runs.taken) == [*range(1012)]


def test_a_log_that_only_begins_like_a_known_one_loses_nothing(tmp_path):
    runs, log = Runs(), tmp_path / "log"
    log.write_text(HEADER + rows(range(100, 500)))
    runs.run(log)
    log.write_text(HEADER + rows([100, 1, 2, 2, 3]))
    assert [n for n in runs.run(log) if n != 100] == [1, 2, 2, 3]


def test_a_last_line_with_no_end_waits_until_its_file_has_settled(tmp_path):
    runs, log = Runs(), tmp_path / "log"
    log.write_text(HEADER + rows([11, 12]).rstrip())
    assert runs.run(log) == [11] and "unfinished last line" in str(runs.tally)
    settle(log)
    assert runs.run(log) == [12]


def test_a_settled_file_is_not_parsed_again_under_any_name(tmp_path):
    runs, log = Runs(), tmp_path / "log"
    log.write_text(HEADER + rows(range(100, 200)))
    settle(log)
    assert runs.run(log, batches=1) + runs.run(log) == [*range(100, 200)]
    assert runs.run(log.rename(tmp_path / "log.1")) == [] and runs.tally.read == 0
    log.write_text(HEADER + rows(range(200, 300)))  # of the same size and time
    settle(log)
    assert runs.run(tmp_path) == [*range(200, 300)]


def test_memory_is_bounded_and_what_is_older_is_counted(tmp_path, monkeypatch):
    monkeypatch.setattr(bookmarks, "MAX_BLOCKS", 10)
    runs, log = Runs(), tmp_path / "log"
    log.write_text(HEADER + rows(range(800)))
    runs.run(log)
    assert (len(runs.saved.blocks), len(runs.saved.recent)) == (10, 200 * 8)
    log.write_text(HEADER + rows(range(810)))
    assert runs.run(log) == [*range(800, 810)]
    assert (runs.marks.too_old, runs.marks.read_before) == (600, 200)


def test_rows_dated_2089_make_no_later_record_too_old(tmp_path, monkeypatch):
    monkeypatch.setattr(bookmarks, "MAX_BLOCKS", 2)
    wrong = "3755000000,10.0.0.9,192.0.2.1,443,tcp,0\n"
    (tmp_path / "1").write_text(HEADER + "".join(rows(range(n, n + 7)) + wrong for n in (1, 8, 15)))
    (tmp_path / "2").write_text(HEADER + rows(range(22, 30)))
    runs = Runs()
    runs.run(tmp_path / "1")
    assert runs.run(tmp_path / "2") == list(range(22, 30))


def test_a_log_with_the_newest_first_is_taken_once_as_it_grows(tmp_path):
    log, runs = tmp_path / "export.csv", Runs()
    for count in (300, 500):
        log.write_text(HEADER + rows(reversed(range(count))))
        runs.run(log)
    assert runs.taken == list(range(500))
