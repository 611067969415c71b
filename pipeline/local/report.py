"""The report of a detector's run: the part of it that needs the model."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from pipeline.detector.embedded import Scored
from pipeline.detector.explain import describe_state
from pipeline.detector.model.version import Model
from pipeline.web.graph import Graph, draw
from pipeline.web.report import Report, Table
from pipeline.words import counted, span


class RunReport(Report):
    """Give it each batch with `add` and each revision with `add_alerts`, then `write` it."""

    _model: Model | None = None
    _warming = 0  # records that came before the first scored one

    def add(self, scored: Scored) -> None:
        if scored.records.is_empty():
            return
        if self._model is None:
            self._warming = scored.records["row"][0]
        self._model = scored.model
        self.add_traffic(scored.records, scored.model.threshold)

    def write(
        self,
        path: Path,
        title: str,
        notes: Sequence[str] = (),
        tables: Sequence[Table] = (),
        *,
        warnings: Sequence[str] = (),
        graph: Graph | None = None,
    ) -> None:
        if model := self._model:
            graph = draw(model.chain, partial(describe_state, model))
            if model.record_kind.has_hosts:
                young = ", so it is young" if model.young else ""
                seen = f"The model has seen {span(model.age)} of {model.sensor} records{young}."
                notes = [*notes, seen]
        if self._warming:
            unjudged = (
                f"The first {counted(self._warming, 'record')} trained the model and were not "
                "scored. To search them too, use `rarepath hunt`."
            )
            warnings = [*warnings, unjudged]
        super().write(path, title, notes, tables, warnings=warnings, graph=graph)
