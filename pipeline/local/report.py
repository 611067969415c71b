"""The report of a detector's run: the part of it that needs the model."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from pipeline.alerts.graph import draw
from pipeline.alerts.report import Report, Table
from pipeline.detector.embedded import Scored
from pipeline.detector.explain import describe_state
from pipeline.detector.model.version import Model
from pipeline.outputs import replace_file
from pipeline.words import span


class RunReport(Report):
    """Give it each batch with `add` and each revision with `add_alerts`, then `write` it."""

    _model: Model | None = None

    def add(self, scored: Scored) -> None:
        self._model = scored.model
        self.add_records(scored.records, scored.model.threshold)

    def write(
        self, path: Path, title: str, notes: Sequence[str] = (), tables: Sequence[Table] = ()
    ) -> None:
        graph = None
        if model := self._model:
            graph = draw(model.chain, partial(describe_state, model))
            young = ", so it is young" if model.young else ""
            seen = f"The model has seen {span(model.age)} of {model.sensor} records{young}."
            notes = [*notes, seen] if model.record_kind.has_hosts else notes
        replace_file(path, self.html(title, notes, graph, tables).encode())
