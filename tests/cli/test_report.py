import csv
import os
import shutil
import subprocess
from html.parser import HTMLParser

import polars as pl
import pytest

from pipeline.alerts.report import ALERTS, Table
from pipeline.local.report import RunReport
from tests.alerts import scenes

FLAGS = (
    "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
    "--disable-background-networking", "--disable-component-update",
)  # fmt: skip


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = [], [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, text):
        self.text += text


@pytest.fixture
def browse(tmp_path):
    """The page as Chromium has built it."""
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    if not browser:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not installed")
    flags = [*FLAGS, f"--user-data-dir={tmp_path / 'profile'}"]
    flags += ["--no-sandbox"] * (os.geteuid() == 0)

    def run(path):
        command = [browser, *flags, "--dump-dom", path.as_uri()]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True)
        return Page(done.stdout)

    return run


def test_the_report_shows_everything_and_loads_nothing(rarepath, browse, tmp_path):
    log, model = scenes.on_disk(tmp_path, scenes.traffic())
    done = rarepath("detect", log, "--model", model, "--report", tmp_path / "report.html")
    alerts, page = scenes.latest(scenes.parsed(done.stdout)), browse(tmp_path / "report.html")
    assert page.tags.count("details") == len(alerts) >= 6
    for alert in alerts:
        assert alert["message"] in page.text
        assert alert["rarepath"]["samples"][0]["id"] in page.text
        assert alert["rarepath"]["path"]["observed"][0]["traffic"] in page.text
    assert {("id", "timeline"), ("id", "hosts"), ("id", "chain")} <= set(page.attributes)
    assert ("class", "peak flagged") in page.attributes
    assert page.tags.count("circle") > 10
    assert all(link[0] == "#" for name, link in page.attributes if name in ("href", "src"))


def test_text_from_records_stays_text(rarepath, browse, tmp_path):
    hostile = {name: pl.lit(scenes.HOSTILE) for name in ("id", "service", "proto", "conn_state")}
    log, model = scenes.on_disk(tmp_path, scenes.traffic().head(50).with_columns(**hostile))
    log = log.rename(tmp_path / "<img src=x>.log")
    report, scores = tmp_path / "report.html", tmp_path / "scores.csv"
    done = rarepath("detect", log, "--model", model, "--report", report, "--scores", scores)
    page = browse(report)
    assert r"<script>x()</script><img src=x>[red]=1+1\x1b[2J\x9b\u202e" in page.text
    assert not {"script", "img"} & set(page.tags)
    assert (done.stdout + done.stderr + page.text).replace("\n", "").isprintable()
    _, *rows = csv.reader(scores.read_text().splitlines())
    assert len([[float(cell) for cell in row] for row in rows]) == 50


def test_a_report_keeps_the_highest_alerts_and_takes_tables(tmp_path):
    alert, report = scenes.revisions([scenes.scored()])[0], RunReport()
    for score in range(ALERTS + 50):
        ours = alert["rarepath"] | {"alert_id": f"id{score}", "score": score}
        report.add_alerts([alert | {"rarepath": ours}])
    report.write(tmp_path / "r.html", "Many", tables=[Table("Accuracy", ["a"], [["<b>0.99"]])])
    page = Page((tmp_path / "r.html").read_text())
    kept = [value for name, value in page.attributes if name == "id"]
    assert kept == [f"id{score}" for score in range(ALERTS + 49, 49, -1)]
    assert f"{ALERTS + 50} alerts" in page.text
    assert "<b>0.99" in page.text


@pytest.mark.parametrize("flag", ["--report", "--alerts"])
def test_no_input_is_written_over(rarepath, tmp_path, flag):
    log, model = scenes.on_disk(tmp_path, scenes.traffic().head(50))
    before = log.read_bytes()
    assert rarepath("detect", log, "--model", model, flag, log, check=False).returncode == 1
    assert log.read_bytes() == before
