import pytest

from tests.records import samples as s
from tests.records.samples import jsonl, read, table, zeek_log


@pytest.mark.parametrize("write", [jsonl, zeek_log])
@pytest.mark.parametrize(
    "ts",
    [
        1709647200.25, 1709647200250, 1709647200250000, 1709647200250000000, "1709647200.25",
        "2024-03-05T14:00:00.25Z", "2024-03-05 14:00:00.250", "2024/03/05 14:00:00.250000",
        "2024-03-05T19:30:00.25+05:30", "2024-03-05T06:00:00.250000-0800",
        "2024-03-06T01:00:00.25+11", "2024-03-05 15:00:00.25 +0100", "2024-03-05 14:00:00.25 UTC",
        "2024-03-05T14:00:00.250000001Z", "1.70964720025E+09",
    ],
)  # fmt: skip
def test_times(write, ts):
    assert read(write(s.ZEEK | {"ts": ts})).frame["ts"].to_list() == [s.START]


@pytest.mark.parametrize(
    ("written", "spelled"),
    [
        ("2001:0DB8:0000:0000:0000:0000:0000:0001", "2001:db8::1"),
        ("fe80::1%eth0", "fe80::1"),
        ("::ffff:10.1.2.3", "10.1.2.3"),
        (" 10.1.2.3 ", "10.1.2.3"),
    ],
)
def test_an_address_has_one_spelling(written, spelled):
    frame = read(jsonl(s.ZEEK | {"id.orig_h": written}, s.ZEEK)).frame
    assert frame["src_ip"].to_list() == [spelled, "10.0.0.5"]


@pytest.mark.parametrize("write", [jsonl, zeek_log, table])
@pytest.mark.parametrize(
    ("name", "cell", "reason"),
    [
        ("ts", None, "ts is missing"),
        ("ts", -1, "ts '-1' is not a time"),
        ("ts", 9999999999, "is not a time"),
        ("ts", 253402300799, "is not a time"),  # the year 9999, not milliseconds in 1978
        ("ts", 1e18, "is not a time"),
        ("ts", "2023-02-29T00:00:00Z", "is not a time"),
        ("ts", "9999-01-01T00:00:00Z", "is not a time"),
        ("ts", "1.70965E+12", "is not a time"),
        ("ts", "14:00:00.250000", "is not a time"),
        ("ts", "05/03/2024 14:00:00", "may be day first or month first"),
        ("duration", -0.5, "duration '-0.5' is not a number of seconds"),
        ("duration", "NaN", "is not a number of seconds"),
        ("duration", 1e300, "is not a number of seconds"),
        ("duration", True, "is not a number of seconds"),
        ("orig_bytes", "inf", "is not a whole number"),
        ("orig_bytes", "nan", "is not a whole number"),
        ("orig_bytes", 1.5, "is not a whole number"),
        ("orig_bytes", 2**64 - 1, "is not a whole number"),
        ("id.resp_p", 65536, "id.resp_p '65536' is not a port"),
        ("id.resp_p", "https", "is not a port"),
        ("id.orig_h", "10.0.0.256", "id.orig_h '10.0.0.256' is not an IP address"),
        ("id.orig_h", "010.0.0.1", "is not an IP address"),
        ("id.resp_h", None, "id.resp_h is missing"),
        ("local_orig", "maybe", "is not true or false"),
        ("service", "x" * 257, "is not text of at most 256 bytes"),
    ],
)
def test_a_bad_value_rejects_its_record_alone(write, name, cell, reason):
    result = read(write(s.ZEEK, s.ZEEK | {name: cell}, s.ZEEK))
    [(line, given)] = result.rejections
    assert reason in given
    assert result.frame["line"].to_list() == [line - 1, line + 1]
    assert result.records == read(write(s.ZEEK, s.ZEEK)).records


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (
            jsonl(s.NFDUMP, s.NFDUMP | {"last": "2024-03-05T13:00:00"}),
            "duration works out as -3600",
        ),
        (table(s.CIC, s.CIC | {"Timestamp": 45356.58333}), "Timestamp '45356.58333' is not a time"),
        (
            f"{s.KDD_ROW}\n{s.KDD_ROW.replace('4000', '4.000')}".replace(",", ";"),
            "dst_bytes '4,000'",
        ),
        (table(s.ARGUS, s.ARGUS | {"TotBytes": 1}), "dst_bytes works out as -699"),
        (jsonl(s.NATIVE, s.NATIVE | {"sensor": "kdd"}), "cannot be 'kdd'"),
        (jsonl(s.NATIVE, s.NATIVE | {"service": {"a": [1]}}), "a nested value"),
        (jsonl(s.NATIVE, {"ts": 1, "src_ip": "10.0.0.1"}), "dst_ip is missing"),
        (
            f"{s.KDD_ROW}\n{s.KDD_ROW.replace(',200,', ',-200,')}",
            "src_bytes '-200' is not a number",
        ),
        (f"{s.KDD_ROW}\n{s.KDD_ROW.replace(',200,', ',,')}", "src_bytes is missing"),
        (f"{s.KDD_ROW}\n{s.KDD_ROW.replace('0.25', '25')}", "is not a rate from 0 to 1"),
        (f"{s.KDD_ROW}\n{s.KDD_ROW[:-5]}", "has 40 cells, not the 41 to 43 of a kdd row"),
        (f"{s.KDD_ROW}\n{s.KDD_ROW},a,1,2", "has 44 cells"),
    ],
)
def test_other_faults(text, reason):
    result = read(text)
    [(_, given)] = result.rejections
    assert reason in given
    assert result.tally.read == 1
