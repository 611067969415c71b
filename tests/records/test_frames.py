from datetime import UTC, datetime, timedelta, timezone

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from pipeline.detector.embedded import Detector
from pipeline.detector.model_file import load_checkpoint, save_checkpoint
from pipeline.detector.settings import DetectorSettings
from pipeline.detector.training import train
from pipeline.errors import RarepathError
from pipeline.records import as_batch
from pipeline.records.formats.native import native_json
from pipeline.records.schema import FLOW_DEFAULTS
from pipeline.records.simulator import Office, simulate
from tests.flows import flows, kdd_rows
from tests.records import samples as s
from tests.records.samples import jsonl, read, table

MOMENT = datetime.fromtimestamp(s.START, UTC)
LIBRARIES = {"polars": pl.DataFrame, "pandas": pd.DataFrame, "arrow": pa.Table.from_pylist}
OWN = {"Zeit": "2024-03-05 14:00:00", "Bis": "2024-03-05 14:00:09", "源": "10.0.0.5", "to": "::1"}
COLUMNS = {"ts": "zeit", "end": "Bis", "src_ip": "源", "dst_ip": "to"}


@pytest.mark.parametrize(
    "record", [s.ZEEK, s.NFDUMP_CSV, s.ARGUS, s.AWS, s.CIC, s.GOFLOW2, s.NATIVE]
)
@pytest.mark.parametrize("library", LIBRARIES)
def test_a_frame_gives_the_records_of_its_file(library, record):
    assert (
        as_batch(LIBRARIES[library]([record])).drop("line").to_dicts()
        == read(table(record)).records
    )


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize(
    "ts", [MOMENT.replace(tzinfo=None), MOMENT.astimezone(timezone(timedelta(hours=2)))]
)
def test_times_and_durations_of_their_own_types(library, ts):
    frame = LIBRARIES[library]([s.ZEEK | {"ts": ts, "duration": timedelta(seconds=1.5)}])
    assert as_batch(frame).select("ts", "duration").rows() == [(s.START, 1.5)]


def test_pandas_with_a_time_index_categories_and_unset_cells():
    unset = s.ZEEK | {"orig_bytes": "-", "resp_bytes": None}
    frame = pd.DataFrame([s.ZEEK, unset]).assign(ts=MOMENT).astype({"proto": "category"})
    assert (
        as_batch(frame.set_index("ts")).drop("line").to_dicts()
        == read(jsonl(s.ZEEK, unset)).records
    )


@pytest.mark.parametrize("record", [s.ZEEK, s.SURICATA, s.ECS, {"message": jsonl(s.ZEEK)}])
def test_parquet(record, tmp_path):
    pl.DataFrame([record] * 2).write_parquet(tmp_path / "a[1].parquet")
    assert read(tmp_path).frame.equals(read(jsonl(record, record)).frame)


def test_a_batch_is_left_alone_and_one_without_the_optional_columns_is_completed():
    for batch in (flows(3).with_columns(mine=1), kdd_rows(3)):
        assert as_batch(batch) is batch
    batch = flows(3).with_columns(mine=1)
    assert as_batch(batch.drop(*FLOW_DEFAULTS)).select(batch.columns).equals(batch)


@pytest.mark.parametrize(
    ("records", "cause"),
    [
        (pl.DataFrame([s.ZEEK, s.ZEEK | {"id.orig_h": "x"}]), "row 2 of the frame: id.orig_h 'x'"),
        (pl.DataFrame({"a": [1]}), "unknown format with the columns a;"),
        ([s.ZEEK], "one frame, or paths"),
        (7, "not int"),
    ],
)
def test_what_is_no_record_is_an_error(records, cause):
    with pytest.raises(RarepathError, match=cause):
        as_batch(records)


def test_columns_of_the_users_own():
    batches = [read(write(OWN), columns=COLUMNS).frame for write in (jsonl, table)]
    for batch in (*batches, as_batch(pl.DataFrame([OWN]), columns=COLUMNS)):
        rows = batch.select("ts", "duration", "src_ip", "dst_ip").rows()
        assert rows == [(1709647200, 9, "10.0.0.5", "::1")]


def test_columns_may_swap_native_names():
    frame = read(table(s.NATIVE), columns={"src_bytes": "dst_bytes"}).frame
    assert frame.select("src_bytes", "dst_bytes").rows() == [(5200, None)]


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ({"src_bytes": "snet"}, "no column 'snet'"),
        ({"sent": "x"}, "no field 'sent'"),
        ({"id": "to"}, "a column of its own"),
    ],
)
def test_a_slip_in_the_columns_is_named(more, cause):
    with pytest.raises(RarepathError, match=cause):
        read(table(OWN), columns=COLUMNS | more)


def test_train_and_process_take_frames_and_paths(tmp_path):
    batch = pl.concat(simulate(Office(hosts=3, days=1)))[:600]
    log, model = str(tmp_path / "conn.json"), str(tmp_path / "model")
    (tmp_path / "conn.json").write_text(native_json(batch))
    save_checkpoint(train(log, DetectorSettings()), model)

    def scores(records):
        return [
            x
            for part in Detector(load_checkpoint(model)).process(records)
            for x in part.records["score"]
        ]

    assert scores(batch.to_pandas()) == scores(log) == scores(batch)


def test_a_spreadsheets_count_of_days_is_refused_but_seconds_from_zero_are_not():
    columns = {"ts": "when", "src_ip": "client", "dst_ip": "server"}
    table = "when,client,server\n{},10.0.0.5,192.0.2.7\n45356.58,10.0.0.5,192.0.2.7\n"
    with pytest.raises(RarepathError, match="line 2: when may be a spreadsheet's count of days"):
        s.read(table.format(45356.5), columns=columns)
    assert s.read(table.format(0.5), columns=columns).frame["ts"].to_list() == [0.5, 45356.58]
