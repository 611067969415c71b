import bz2
import gzip
import json
import lzma
import os
import threading
import zlib

import polars as pl
import pytest

from pipeline.errors import RarepathError
from pipeline.records import Tally, limits, read_files, stream
from tests.records import samples as s
from tests.records.samples import jsonl, read, table, zeek_log

RECORDS = [s.ZEEK | {"uid": f"C{n}é#", "service": "ssl" if n else None} for n in range(3)]
CSV = table(*RECORDS)
TSV = zeek_log(*RECORDS)
SAVED = {
    "crlf and bom": "\ufeff" + CSV.replace("\n", "\r\n"),
    "cr": CSV.replace("\n", "\r"),
    "no last line end": CSV.strip(),
    "semicolons": CSV.replace(",", ";").replace(";1.5;", ";1,5;").replace(".25;", ",25;"),
    "blank rows": "\n" + CSV.replace("\n", "\n,,,\n\n"),
    "quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CSV.splitlines()),
    "padded cells": CSV.replace(",", " , "),
    "padded rows": CSV.replace("\n", ",,\n"),
    "index column": "".join(f"{n or ''},{line}\n" for n, line in enumerate(CSV.splitlines())),
    "hash in the first value": table(*({"node": "#1"} | record for record in RECORDS)),
    "joined logs": zeek_log(RECORDS[0]) + zeek_log(*({"x": 1} | record for record in RECORDS[1:])),
    "joined files": "".join("\ufeff" + table(record) for record in RECORDS),
    "joined formats": zeek_log(RECORDS[0]) + jsonl(RECORDS[1]) + table(RECORDS[2]),
    "gzip": gzip.compress(TSV.encode()),
    "joined gzip": b"".join(gzip.compress(line.encode()) for line in TSV.splitlines(True)),
    "bzip2": bz2.compress(TSV.encode(), 1),
    "xz": lzma.compress(TSV.encode()),
    "zstd": stream.zstd.compress(TSV[:99].encode()) + stream.zstd.compress(TSV[99:].encode()),
    "array": json.dumps(RECORDS),
    "pretty array": json.dumps([r | {"x": {"y": '}"{\\'}} for r in RECORDS], indent=1),
    "pretty objects": "\n".join(json.dumps(record, indent=2) for record in RECORDS),
}


@pytest.mark.parametrize("piece_bytes", [stream.PIECE_BYTES, 61])
@pytest.mark.parametrize("way", SAVED)
def test_a_file_gives_the_same_records_however_it_was_saved(way, piece_bytes, monkeypatch):
    expected = read(TSV).records
    monkeypatch.setattr(stream, "PIECE_BYTES", piece_bytes)
    result = read(SAVED[way])
    assert (result.records, result.rejections) == (expected, [])


def test_a_title_above_the_header_is_skipped():
    result = read("Export of 05.03.2024,,\n\n" + CSV)
    assert result.records == read(CSV).records
    assert str(result.tally) == "3 read, 1 skipped (1 title lines), 0 rejected"


@pytest.mark.parametrize("junk", ["\x01t\x7fs,é,!", "Flow Duration", "ts,te"])
def test_junk_with_a_familiar_word_does_not_pass_for_a_header(junk):
    result = read(f"{CSV}{junk}\n{s.row(s.ZEEK)}")
    assert (result.tally.read, [line for line, _ in result.rejections]) == (4, [5])


def test_a_quoted_separator_is_text_and_an_open_quote_spoils_one_row():
    result = read(table(s.ZEEK | {"uid": '"open'}, s.ZEEK | {"service": '"quic,ssl"'}))
    assert result.frame["service"].to_list() == ["quic,ssl"]
    assert result.rejections == [(2, "has a stray or unclosed quote")]
    assert read(zeek_log(s.ZEEK | {"uid": '"open'})).frame["id"].to_list() == ['"open']


def test_a_count_that_may_be_one_or_a_thousand_is_rejected():
    result = read(table(s.ZEEK, s.ZEEK | {"orig_bytes": "1.000"}, separator=";"))
    assert [line for line, _ in result.rejections] == [3]


@pytest.mark.parametrize(
    ("text", "lines", "cut"),
    [
        (CSV, [2, 3], 4),
        (jsonl(*RECORDS), [1, 2], 3),
        (json.dumps(RECORDS, indent=1), [2, 25], 48),
    ],
)
def test_a_last_record_cut_short_is_rejected(text, lines, cut):
    result = read(text[:-30])
    assert result.frame["line"].to_list() == lines
    assert [line for line, _ in result.rejections] == [cut]


def test_pretty_json_goes_on_after_a_record_that_never_closes():
    pretty = json.dumps(s.ZEEK, indent=2)
    result = read(f"{pretty[:40]}\n{pretty}")
    assert (result.tally.read, [line for line, _ in result.rejections]) == (1, [1])


def test_gzip_that_ends_early_keeps_its_whole_lines():
    result = read(gzip.compress(CSV.encode(), compresslevel=0)[:-20])
    assert result.tally.read == 2
    assert result.rejections == [
        (4, "the compressed data ends early; the rest of the file is missing")
    ]


@pytest.mark.parametrize("write", [jsonl, table, lambda *records: json.dumps(records, indent=1)])
@pytest.mark.parametrize("size", [limits.LINE_LENGTH, 3 * stream.PIECE_BYTES])
def test_an_overlong_record_is_rejected_once(write, size):
    result = read(write(s.ZEEK, s.ZEEK | {"history": "x" * size}, s.ZEEK))
    assert [reason for _, reason in result.rejections] == [limits.TOO_LONG]
    assert result.tally.read == 2


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        ("", {}, "the input is empty"),
        ("[]", {}, "the input is empty"),
        (
            jsonl(s.SURICATA),
            {"sensor": "zeek"},
            "these are suricata records, the model is for zeek",
        ),
        (zeek_log(s.ZEEK_SSH), {}, "skipped 1 records of other Zeek logs"),
        ("a,b,c\n1,2,3\n", {}, "line 1: unknown format; .* --columns"),
        (jsonl({"event_type": "login", "ts": 1, "user": "a"}), {}, "line 1: unknown format"),
        ("1,web,3,GET,5\n", {}, "line 1: unknown format"),
        (",".join("1" * 80), {}, "line 1: unknown format"),
        (gzip.compress(b"\n" * (40 << 20), 1), {}, "more than 16 MiB of blank lines"),
        (gzip.compress((b" " * 2**19 + b"\n# a\n") * 50, 1), {}, "more than 16 MiB of blank lines"),
        (lzma.compress(TSV.encode())[:30] + bytes(99), {}, "the compressed data is damaged"),
        (b"PAR1" + bytes(30), {}, "the Parquet data is damaged"),
        ("x^ looks like zlib\n", {}, "unknown format"),
        (table({k: v for k, v in s.CIC.items() if k != "Src IP"}), {}, "Src IP is missing"),
        (CSV.encode("utf-16"), {}, "UTF-16 text; save it as UTF-8"),
        (b"\x1f\x8b" + bytes(30), {}, "the compressed data is damaged"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_no_usable_record_is_an_error_that_names_the_cause(content, options, cause):
    with pytest.raises(RarepathError, match=cause):
        read(content, **options)


def test_the_first_sensor_holds_for_all_files(tmp_path):
    paths = [tmp_path / "eve.json", tmp_path / "conn.log"]
    paths[0].write_text(jsonl(s.SURICATA))
    paths[1].write_text(TSV)
    tally, sizes = Tally(), []
    batches = list(read_files(paths, tally, on_bytes=sizes.append))
    assert [batch["sensor"].to_list() for batch in batches] == [["suricata"]]
    assert str(tally) == "1 read, 3 skipped (3 zeek records), 0 rejected"
    assert sum(sizes) == sum(path.stat().st_size for path in paths)


@pytest.mark.parametrize("compressed", [False, True])
def test_a_pipe_yields_what_has_arrived_while_it_is_still_open(compressed):
    data = jsonl(s.ZEEK).encode()
    if compressed:
        deflater = zlib.compressobj(wbits=31)
        data = deflater.compress(data) + deflater.flush(zlib.Z_SYNC_FLUSH)
    source, sink = os.pipe()
    os.write(sink, data)
    batches, arrived = read_files([f"/dev/fd/{source}"], Tally()), []
    reader = threading.Thread(target=lambda: arrived.append(next(batches).height))
    reader.start()
    reader.join(60)
    in_time = list(arrived)
    os.close(sink)
    os.close(source)
    assert in_time == [1]


@pytest.mark.parametrize("in_a_line", [1, 3, 12])
def test_records_with_different_keys_keep_their_order(in_a_line, tmp_path):
    common = {"ts": 1.7e9, "id.orig_h": "10.0.0.1", "id.resp_h": "10.0.0.2", "conn_state": "SF"}
    more = ({}, {"service": "dns"}, {"duration": 1.5, "service": "ssl"}, {"service": "dns"})
    records = [more[n % 4] | common | {"uid": f"u{n}"} for n in range(12)]
    lines = (",".join(map(json.dumps, records[n : n + in_a_line])) for n in range(0, 12, in_a_line))
    (log := tmp_path / "conn.json").write_text("[" + ",\n".join(lines) + "]")
    found = pl.concat(read_files(log))[["id", "service", "duration"]].rows()
    assert found == [(r["uid"], r.get("service"), r.get("duration")) for r in records]
