"""The console on files: each is read again when a run has changed it."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import polars as pl

from pipeline.alerts.published import Revision
from pipeline.alerts.triage.latest import LatestRevisions
from pipeline.alerts.triage.reading import read_revisions
from pipeline.detector.caveats import caveats
from pipeline.detector.model_file import load_checkpoint
from pipeline.history.folder import STATE_FILE
from pipeline.history.reader import opened
from pipeline.web.health import Health
from pipeline.web.report import WARNING
from pipeline.web.sources import Sources
from pipeline.words import counted, span

PAUSE = 0.5  # seconds between two looks at a file


def follow_files(
    sources: Sources,
    model: Path | None = None,
    alert_files: Sequence[Path] = (),
    pause: float = PAUSE,
) -> None:
    def follow(path: Path, read: Callable[[Sources, Path], None], watched: Path) -> None:
        steps = partial(_on_change, watched, partial(read, sources, path))
        sources.follow(str(path), steps, pause)

    for file in alert_files:
        follow(file, _read_alerts, file)
    if model:
        follow(model, _read_model, model)
    if sources.history:
        follow(sources.history, _read_history, sources.history / STATE_FILE)


def is_from_kafka(history: Path) -> bool:
    with opened(history) as snapshot:
        return bool(snapshot.state.position)


def _on_change(path: Path, read: Callable[[], None]) -> Iterator[None]:
    known = None
    while True:
        status = path.stat()
        if (stamp := (status.st_ino, status.st_mtime_ns, status.st_size)) != known:
            read()
            known = stamp
        yield


def _read_alerts(sources: Sources, path: Path) -> None:
    sources.add(LatestRevisions(read_revisions(path)))


def _read_model(sources: Sources, path: Path) -> None:
    checkpoint = load_checkpoint(path)
    model = checkpoint.model
    sources.add(LatestRevisions.load(checkpoint.position.sent if checkpoint.position else b""))
    timed = model.record_kind.has_hosts  # KDD rows have no time
    age = {"The model has seen": f"{span(model.age)} of traffic"} if timed else {}
    sources.detector_health = Health(
        facts=age | {"The model's sensor": model.sensor},
        budget=model.settings.budget,
        caveats=[each.removeprefix(WARNING) for each in caveats(model)],
        young=timed and bool(model.young),
    )


def _read_history(sources: Sources, path: Path) -> None:
    with opened(path) as history:
        alerts, (first, last) = history.alert_rows()["id", "version", "json"], history.span
        records = sum(day.records for day in history.state.days.values())
        unshared = history.devices().filter(pl.n_unique("device").over("address") == 1)
    sources.device_names = dict(unshared["address", "name"].drop_nulls().iter_rows())
    news = (json for id, version, json in alerts.iter_rows() if sources.is_news(id, version))
    sources.add(Revision.parse(json.encode()) for json in news)
    if first is not None and last is not None:
        facts = {"The history holds": counted(records, "record"), "It covers": span(last - first)}
        sources.history_health = Health(facts, last_records={"In the history": last})
