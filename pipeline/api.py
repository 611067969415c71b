"""The common case in Python: train a model, and get the alerts in later records."""

import time
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from pipeline.alerts.allow_file import AllowFile
from pipeline.alerts.allow_list import AllowList
from pipeline.alerts.ecs import Alert
from pipeline.alerts.published import final_alerts
from pipeline.alerts.settings import AlertSettings
from pipeline.detector import training
from pipeline.detector.alerting import Alerter
from pipeline.detector.caveats import caveats
from pipeline.detector.embedded import Detector
from pipeline.detector.model.checkpoint import Checkpoint
from pipeline.detector.model_file import check_replaceable, load_checkpoint, save_checkpoint
from pipeline.detector.settings import DetectorSettings
from pipeline.errors import RarepathError
from pipeline.history.indicators.file import IndicatorFile
from pipeline.history.indicators.lists import FollowedIndicators
from pipeline.identity.names import Names
from pipeline.records.files import Records, as_batches


def train(records: Records, *, save: str | Path | None = None, **settings: Any) -> Checkpoint:
    """Learn from past traffic, given as paths or as a frame, and return the model.

    `save` names a model file to write. The `settings` are the detector's, such as `home_net`.
    """
    chosen = DetectorSettings.checked(settings)
    if save:
        check_replaceable(Path(save))
    names = Names(chosen.home_net)
    trained = training.train(as_batches(records, names=names), chosen)
    # The model does not remember which flows were read, so it must not remember which name logs
    # were.
    names.progress.forget()
    model = replace(trained, names=names.dump())
    if save:
        save_checkpoint(model, save)
    return model


def detect(
    records: Records,
    model: Checkpoint | str | Path,
    *,
    allow_list: str | Path | None = None,
    **settings: Any,
) -> list[Alert]:
    """Return the alerts in paths or a frame, each as it last stood, the highest score first.

    `model` is what `train` returned, or a model file, and is left unchanged. `allow_list` names a
    file of rules and verdicts. The `settings` are those that a run may override, such as `budget`.
    """
    loaded = model if isinstance(model, Checkpoint) else load_checkpoint(model)
    rules = _rules(allow_list)
    detector = Detector(
        loaded.adjusted(DetectorSettings.checked(settings)),
        metrics=False,
        allow=rules.counting(Counter()),
        confirmed=rules.confirmed,
        indicators=_indicators(Path(allow_list)) if allow_list else None,
    )
    alerter = Alerter(AlertSettings())
    alerter.apply(loaded.position.alerts if loaded.position else b"")
    for caveat in caveats(loaded.model):
        warnings.warn(caveat.removeprefix("warning: "), stacklevel=2)

    names = Names.loaded(loaded.names, loaded.model.settings.home_net)

    def revisions() -> Iterator[Alert]:
        for batch in as_batches(records, names=names):
            for scored in detector.process(batch):
                yield from alerter.follow(scored, time.time())
        yield from alerter.flush(time.time())

    return sorted(final_alerts(revisions()), key=lambda alert: -alert["rarepath"]["score"])


def _indicators(allow_list: Path) -> FollowedIndicators:
    """The lists that `rarepath indicators add` keeps beside the allow-list."""
    return FollowedIndicators(IndicatorFile(allow_list), warnings.warn)


def _rules(path: str | Path | None) -> AllowList:
    if path and not Path(path).is_file():
        raise RarepathError(f"there is no allow-list {path}; `rarepath allow add` makes one")
    return AllowFile(Path(path)).load() if path else AllowList()
