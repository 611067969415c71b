"""The manual's `sh` and `python` blocks are run as they stand, page by page, and its links hold."""

import gzip
import json
import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from itertools import islice
from pathlib import Path

import pytest

from pipeline.alerts.settings import AlertSettings
from pipeline.bus.settings import BusSettings
from pipeline.detector.settings import DetectorSettings
from pipeline.ranking.weights import TERMS
from pipeline.web.settings import ConsoleSettings

ROOT = Path(__file__).parents[1]
README, LIVE = ROOT / "README.md", ROOT / "docs/kafka.md"
PAGES = [README, ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
BIN = Path(sys.executable).parent
# The papers' experiments take minutes on the whole files, so they get every nth row.
THINNED = {
    "kdd99/kddcup.data_10_percent.gz": 300,
    "nsl-kdd/KDDTrain+.txt.gz": 40,
    "nsl-kdd/KDDTest+.txt.gz": 10,
}
CONSUMER = "KafkaConsumer"  # follows a topic for ever, so it is run beside the README's worker


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)


def run(command, folder):
    """Run in a folder that looks like an installed checkout, and leave nothing running."""
    environment = os.environ | {
        "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
        "RAREPATH_SERVICES": str(folder / "services"),
        "RAREPATH_DATA": str(folder / "data"),
    }
    with (folder / "output").open("w+") as output:
        options = {"cwd": folder, "env": environment, "stdout": output, "stderr": output}
        process = subprocess.Popen(command, start_new_session=True, **options)
        try:
            process.wait(timeout=400)
        finally:
            if process.returncode != 0:
                subprocess.run([ROOT / "infra/services", "down"], **options)
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
        output.seek(0)
        printed = output.read()
    assert process.returncode == 0, printed[-3000:]
    return printed


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "pyproject.toml").touch()
    (tmp_path / ".venv").mkdir()
    (tmp_path / ".venv/installed").touch()
    (tmp_path / ".venv/bin").symlink_to(BIN)
    for name in ("Makefile", "infra"):
        (tmp_path / name).symlink_to(ROOT / name)
    return tmp_path


def folded(text):
    return " ".join(text.split())


def test_the_readme_and_the_guide_to_kafka_get_to_alerts(folder):
    (folder / "logs").mkdir()
    (consumer,) = (code for code in blocks(LIVE, "python") if CONSUMER in code)
    (folder / "consumer.py").write_text(consumer)
    own_logs = "rarepath simulate --hosts 10 --days 1 --attacks beacon -o logs/conn.log\n"
    consume = "timeout 10 python -u consumer.py > consumed || [ $? = 124 ]"
    guide = "".join(blocks(LIVE, "sh")).replace("topic zeek", "topic rarepath.connections")
    beside = f"{consume}\n({guide}kill $!; wait)\nkill $!"  # while the README's servers are up
    script = own_logs + "".join(blocks(README, "sh")).replace("kill $!", beside)
    printed = run(["bash", "-euc", script], folder)
    (shown,) = blocks(README, "text")
    assert folded(shown) in folded(printed)
    assert "like a beacon" in (folder / "leads.html").read_text()
    assert "like a scan" in (folder / "consumed").read_text()


@pytest.mark.parametrize(
    "page", [p for p in PAGES if blocks(p, "sh") and p not in (README, LIVE)], ids=lambda p: p.stem
)
def test_commands(page, folder, request):
    script = "".join(blocks(page, "sh"))
    for name, step in THINNED.items():
        if name in script:
            thinned = folder / "data" / name
            thinned.parent.mkdir(parents=True, exist_ok=True)
            with gzip.open(request.getfixturevalue("data") / name) as rows:
                thinned.write_bytes(gzip.compress(b"".join(islice(rows, 0, None, step))))
    assert run(["bash", "-euc", script], folder)


def programs(page):
    return "".join(code for code in blocks(page, "python") if CONSUMER not in code)


@pytest.mark.parametrize("page", [p for p in PAGES if programs(p)], ids=lambda p: p.stem)
def test_programs(page, folder):
    run([sys.executable, "-c", programs(page)], folder)


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.stem)
def test_links(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


def test_every_setting_and_kind_of_alert_is_described():
    pages = ("settings.md", "console.md", "operations.md", "research/parameters.md")
    described = "".join((ROOT / "docs" / page).read_text() for page in pages)
    for settings in (AlertSettings, BusSettings, ConsoleSettings, DetectorSettings):
        assert [name for name in settings.model_fields if f"`{name}`" not in described] == []
    schema = json.loads((ROOT / "pipeline/alerts/alert.schema.json").read_text())
    listed = re.findall(r"^\| `(\w+)`", (ROOT / "docs/alert-kinds.md").read_text(), re.M)
    assert sorted(listed) == sorted(schema["$defs"]["kind"]["enum"])


def test_every_term_of_a_score_is_described():
    _, tables = (ROOT / "docs/scores.md").read_text().split("\n## Terms\n")
    assert sorted(re.findall(r"^\| `(\w+)`", tables, re.M)) == sorted(TERMS)


def test_every_page_can_be_reached_from_the_readme():
    reached = [README]
    for page in reached:
        linked = re.findall(r"\]\((?!http)([^)#]*\.md)", page.read_text())
        reached += {(page.parent / file).resolve() for file in linked} - set(reached)
    assert set(reached) == set(PAGES)
