"""What the command says and does when logs are damaged, empty or incomplete."""

import gzip
import json
import os
import random
from pathlib import Path

import polars as pl
import pytest

from pipeline.detector.model_file import save_checkpoint
from pipeline.detector.settings import DetectorSettings
from pipeline.detector.training import train
from pipeline.records.simulator import Office, simulate
from tests.cli.commands import attempt, call, refusal
from tests.records import samples as s
from tests.records.name_logs import dns
from tests.records.samples import jsonl, zeek_log
from tests.records.test_connections import HALF_SEEN, every_five_minutes
from tests.records.test_folders import fill

BEACON = every_five_minutes(s.ZEEK | {"local_orig": None, "local_resp": None})
DAMAGED = gzip.compress(b"")[:10] + bytes(range(255, 0, -1))
ROLLING = ("--model", "model", "--save", "model")


@pytest.fixture(scope="module")
def trained():
    return train(pl.concat(simulate(Office(3, 1))), DetectorSettings())


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, trained):
    monkeypatch.chdir(tmp_path)
    save_checkpoint(trained, Path("model"))


def logs(**files):
    return fill(Path("logs"), {f"{name}.log": content for name, content in files.items()})


def test_a_hunt_of_a_log_with_the_newest_first_gives_the_same_leads():
    logs(sorted=zeek_log(*BEACON), reversed=zeek_log(*BEACON[::-1]))
    right, found = (call("hunt", f"logs/{name}.log").stdout for name in ("sorted", "reversed"))
    assert json.loads(right)["rule"]["name"] == "beacon"
    assert json.loads(found)["message"] == json.loads(right)["message"]


def test_a_pipe_that_is_out_of_order_says_so():
    source, sink = os.pipe()
    os.write(sink, zeek_log(*BEACON[100::-1]).encode())
    os.close(sink)
    said = call("read", f"/dev/fd/{source}").stderr
    os.close(source)
    assert said.count("101 records came far out of order") == 1


def test_a_damaged_file_is_named_and_the_hunt_goes_on():
    done = attempt("hunt", logs(a=DAMAGED, b=zeek_log(*BEACON)))
    assert json.loads(done.stdout)["rule"]["name"] == "beacon"
    assert done.exit_code == 1
    assert "incomplete: logs/a.log: the compressed data is damaged" in str(done.exception)


def test_a_damaged_file_fails_each_daily_run_but_holds_back_no_log():
    logs(a=DAMAGED, b=zeek_log(*BEACON[:100]))
    os.utime("logs/a.log", (0, 0))
    first = attempt("detect", "logs", *ROLLING)
    second = attempt("detect", logs(c=zeek_log(*BEACON[100:])), *ROLLING)
    assert "100 scored" in first.stderr and "188 scored" in second.stderr
    assert all("logs/a.log" in str(done.exception) for done in (first, second))
    Path("logs/a.log").unlink()
    call("detect", "logs", *ROLLING)


def test_a_gzip_that_is_cut_short_is_an_error_unless_it_may_still_be_written():
    logs(conn=gzip.compress(zeek_log(*BEACON).encode())[:-100])
    call("detect", "logs", *ROLLING)
    os.utime("logs/conn.log", (0, 0))
    assert "conn.log: the compressed data ends early" in refusal("detect", "logs", *ROLLING)


@pytest.mark.parametrize("content", ["", zeek_log(s.ZEEK).partition(str(s.START))[0]])
@pytest.mark.parametrize("given", ["logs", "logs/conn.log"])
def test_an_empty_log_is_no_error_in_a_daily_run(content, given):
    logs(conn=content)
    assert "nothing is new" in call("detect", given, *ROLLING).stderr
    assert "no usable record" in refusal("train", given, "--model", "other")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"\x0c\xa5\x02\x00" + bytes(200), "an nfcapd file; export it with `nfdump"),
        (jsonl({"records": [{"flowLogVersion": 4, "flowRecords": {"flows": []}}]}), "Azure's flow"),
        (
            jsonl({"records": [{"properties": {"flows": [{"flowTuples": ["1,2"]}]}}]}),
            "Azure's flow",
        ),
    ],
    ids=["nfcapd", "vnet", "nsg"],
)
@pytest.mark.parametrize("given", ["logs", "logs/flows.log"])
def test_a_format_that_cannot_be_read_is_named(content, cause, given):
    logs(flows=content)
    said = refusal("read", given)
    assert cause in said and "--columns" not in said


def test_a_half_blind_sensor_gets_one_notice():
    logs(blind=zeek_log(*every_five_minutes(HALF_SEEN)), whole=zeek_log(*BEACON))
    assert call("detect", "logs/blind.log", "--model", "model").stderr.count("half blind") == 1
    assert "half blind" not in call("detect", "logs/whole.log", "--model", "model").stderr


@pytest.mark.parametrize(
    ("subnets", "prefix"), [(1, "2001:db8:5:100::/64"), (3, "2001:db8:5:100::/56")]
)
def test_an_unmarked_ipv6_prefix_is_named_although_most_records_are_at_home(subnets, prefix):
    six = [
        record
        | {
            "id.orig_h": f"2001:db8:5:10{n % subnets}::{n + 1}",
            "id.resp_h": f"2001:db8:a{n % 5}::1",
        }
        for n, record in enumerate(BEACON[:20])
    ]
    logs(conn=zeek_log(*six, *BEACON[20:]))
    assert f"--home-net {prefix}," in call("hunt", "logs").stderr
    assert (
        "--home-net"
        not in call("hunt", "logs", "--home-net", prefix, "--home-net", "10.0.0.0/8").stderr
    )


def test_a_dns_log_alone_is_hunted():
    chance = random.Random(0)
    names = (f"{chance.getrandbits(200):050x}.tunnel.example" for _ in range(300))
    logs(dns=jsonl(*(dns(5 * n, name, "192.0.2.7", uid=f"D{n}") for n, name in enumerate(names))))
    for given in ("logs", "logs/dns.log"):
        first = json.loads(call("hunt", given).stdout.splitlines()[0])
        assert first["rule"]["name"] == "dns_tunnel"
