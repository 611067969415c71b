import pytest

from tests.alerts import scenes
from tests.alerts.scenes import LATER_SCANS, TWO_SCANS, about, parsed


def test_feedback_quiets_one_scanner_until_it_is_undone(rarepath, tmp_path):
    alerts, file = tmp_path / "alerts.jsonl", ("--allow-list", tmp_path / "allow.json")
    log, model = scenes.on_disk(tmp_path, scenes.traffic(TWO_SCANS))
    printed = rarepath("detect", log, "--model", model, "--alerts", alerts).stdout
    assert alerts.read_text() == printed
    id = about(parsed(printed), TWO_SCANS[0])[0]["rarepath"]["alert_id"]
    scenes.on_disk(tmp_path, scenes.traffic(LATER_SCANS))

    def heard():
        later = parsed(rarepath("detect", log, "--model", model, *file).stdout)
        return [bool(about(later, scan)) for scan in LATER_SCANS]

    excused = rarepath("feedback", id, "--benign", "--alerts", alerts, *file).stdout
    assert "scan with any peer on any port" in excused
    assert heard() == [False, True]
    (listed,) = parsed(rarepath("feedback", "--list", *file).stdout)
    assert listed["id"] == id
    assert listed["hits"] > 1000
    rarepath("feedback", id, "--undo", *file)
    assert heard() == [True, True]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["ab"], "--benign"),
        (["ab", "--benign", "--undo"], "--benign"),
        (["cd", "--benign"], "found no alert"),
        (["ab", "--benign"], "not as rarepath wrote it"),
        (["ab", "--undo"], "no feedback"),
    ],
)
def test_mistakes_are_named(rarepath, tmp_path, arguments, cause):
    alerts = tmp_path / "alerts.jsonl"
    alerts.write_text('["cd"]\n{"rarepath": {"alert_id": "ab", "activities": [1]}}\n{"cd')
    files = ("--alerts", alerts, "--allow-list", tmp_path / "allow.json")
    done = rarepath("feedback", *arguments, *files, check=False)
    assert done.returncode == 1
    assert cause in done.stderr
