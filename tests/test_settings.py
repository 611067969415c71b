import re
from pathlib import Path

import pytest

from pipeline.alerts.settings import AlertSettings
from pipeline.bus.settings import BusSettings
from pipeline.detector.settings import DetectorSettings
from pipeline.errors import RarepathError
from pipeline.history.settings import HistorySettings


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path / "rarepath.toml"


def test_flags_come_before_variables_and_those_before_the_file(file, monkeypatch):
    file.write_bytes(b"\xef\xbb\xbf[detector]\r\nhops = 3\r\nbudget = 3\r\nrefresh = 3\r\n")
    monkeypatch.setenv("RAREPATH_BUDGET", "2")
    monkeypatch.setenv("RAREPATH_REFRESH", "2")
    settings = DetectorSettings.load(refresh=1, budget=None)
    assert (settings.refresh, settings.budget, settings.hops) == (1, 2, 3)
    assert DetectorSettings().budget == 10


def test_a_list_in_a_variable_has_commas(monkeypatch):
    monkeypatch.setenv("RAREPATH_HOME_NET", "10.0.0.0/8, 2001:db8::/32")
    assert DetectorSettings.load().home_net == ("10.0.0.0/8", "2001:db8::/32")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("[detector]\nbugdet = 1", "bugdet"),
        ("budget = 1", r"must stand under one of \[detector\]"),
        ("[detector]\nhops = 0", "hops: Input should be greater"),
        ("[detector]\nbudget = nan", "budget"),
        ("[detector]\nhome_net = 'home'", "write it like 10.0.0.0/8"),
        ("[detector", "cannot read the settings"),
    ],
)
def test_a_wrong_file_is_refused(file, content, message):
    file.write_text(content)
    with pytest.raises(RarepathError, match=message):
        DetectorSettings.load()


@pytest.mark.parametrize("table", [DetectorSettings, AlertSettings, BusSettings, HistorySettings])
def test_every_setting_is_in_the_manual(table):
    manual = "".join(p.read_text() for p in (Path(__file__).parents[1] / "docs").rglob("*.md"))
    assert set(table.model_fields) <= set(re.findall(r"`(\w+)`", manual))
