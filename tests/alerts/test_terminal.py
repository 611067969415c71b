import json
import re

import polars as pl
import pytest

from pipeline import words
from pipeline.alerts.terminal import AlertPrinter
from tests.alerts import scenes


@pytest.mark.parametrize("width", [80, 120])
def test_the_table_fits_and_shows_each_alert_once(capsys, monkeypatch, width):
    monkeypatch.setenv("COLUMNS", str(width))
    alerts = scenes.revisions([scenes.scored()])
    AlertPrinter(live=False, table=True).print(alerts)
    text = capsys.readouterr().out
    assert max(map(len, text.splitlines())) <= width
    for alert in scenes.latest(alerts):
        assert text.count(alert["rarepath"]["alert_id"]) == 1
        assert alert["message"] in " ".join(text.split())


@pytest.mark.parametrize("table", [True, False])
def test_text_from_records_cannot_drive_a_terminal(capsys, monkeypatch, table):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("COLUMNS", "120")
    records = scenes.traffic().with_columns(proto=pl.lit(scenes.HOSTILE)).head(50)
    alerts = scenes.alerts_on(records)
    AlertPrinter(live=True, table=table).print(alerts)
    text = re.sub(r"\x1b\[[0-9;]*m", "", capsys.readouterr().out)
    assert text.replace("\n", "").isprintable()
    if table:
        assert r"[red]=1+1\x1b[2J\x9b\u202e" in text
    else:
        assert [json.loads(line) for line in text.splitlines()] == alerts


@pytest.mark.parametrize(
    ("say", "value", "said"),
    [
        (words.size, 0, "0 B"),
        (words.size, 100, "100 B"),
        (words.size, 999, "1 kB"),
        (words.size, 2049, "2 kB"),
        (words.size, 1.94e9, "1.9 GB"),
        (words.span, 0.25, "0.25 s"),
        (words.span, 121, "2 min"),
        (words.span, 18_000, "5 h"),
        (words.timestamp, 1e30, "9999-12-31T23:59:59.000Z"),
    ],
)
def test_quantities_in_words(say, value, said):
    assert say(value) == said
