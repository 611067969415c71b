"""What a run has done and what it has left undone, for the terminal and for the report."""

from collections.abc import Iterator

from pipeline.alerts.budget import daily_rate
from pipeline.detector.caveats import NEEDS_RELATIONS, caveats
from pipeline.detector.embedded import Detector, Scored
from pipeline.local.stopping import Stop
from pipeline.records.bookmarks import Bookmarks
from pipeline.words import counted


class RunSummary:
    """Only a run that saves has `bookmarks`."""

    def __init__(self, detector: Detector, bookmarks: Bookmarks | None, stop: Stop) -> None:
        self._detector, self._counts = detector, detector.counts
        self._bookmarks, self._stop = bookmarks, stop
        self._before_relations = 0  # records
        self._hours: set[float] = set()  # that had traffic, so that a wrong clock adds only one

    def add(self, scored: Scored) -> None:
        if scored.model.record_kind.has_hosts:
            self._hours.update((scored.records["clock"] // 3600).unique())
        if scored.model.record_kind.has_hosts and not scored.model.knows_relations:
            self._before_relations += len(scored.records)

    @property
    def nothing_new(self) -> bool:
        """Whether earlier runs had taken all that the input holds, if it holds anything."""
        marks, counts = self._bookmarks, self._counts
        seen = marks is not None and bool(
            marks.read_before or marks.unchanged_files or marks.found_empty
        )
        return seen and not (counts["scored"] or counts["warming"] or self._stop.failures)

    @property
    def scored_nothing(self) -> bool:
        """Whether the input went unjudged. What an earlier run has taken was judged then."""
        return not (self._counts["scored"] or self.nothing_new)

    def counts(self) -> Iterator[str]:
        counts, marks = self._counts, self._bookmarks
        if marks and (marks.read_before or marks.unchanged_files):
            left_out = {"record": marks.read_before, "unchanged file": marks.unchanged_files}
            listed = " and ".join(counted(count, noun) for noun, count in left_out.items() if count)
            yield f"taken by earlier runs, and left out: {listed}"
        aside = {"warming": "used for warm-up", "duplicates": "dropped as duplicates"}
        shown = [f"{counts[name]:,} {what}" for name, what in aside.items() if counts[name]]
        yield ", ".join([f"connections: {counts['scored']:,} scored", *shown])

    def alerts(self, opened: int) -> str:
        if not (self._hours and (model := self._detector.model)):
            return f"alerts: {opened:,}"
        return f"alerts: {opened:,}, {daily_rate(opened, len(self._hours), model.settings.budget)}"

    def warnings(self) -> Iterator[str]:
        model, marks = self._detector.model, self._bookmarks
        if marks and marks.too_old:
            yield (
                f"warning: left out {counted(marks.too_old, 'record')} from before the model's "
                "memory of what it has read. Without --save they are scored."
            )
        if evicted := self._counts["evicted"]:
            yield (
                "warning: full tables forgot a host or a peer that was in use "
                f"{counted(evicted, 'time')}, so slow beacons and scans may be missed. "
                "Raise RAREPATH_TABLE_MEMORY_MB."
            )
        if self.nothing_new:
            yield "nothing is new, so nothing was scored, and an earlier report is kept"
        elif self.scored_nothing and self._counts["warming"]:
            unsaved = " No model is saved." if marks and not model else ""
            yield (
                "warning: nothing was scored, as warm-up took every record: it needs up to a day "
                f"of traffic.{unsaved} To search these logs without a model, use `rarepath hunt`. "
                "Or train a model on earlier logs, or set RAREPATH_WARM_UP."
            )
        elif self.scored_nothing:
            yield "warning: nothing was scored"
        if model and model.knows_relations and self._before_relations:
            yield (
                f"warning: the first {counted(self._before_relations, 'scored record')} taught the "
                f"model who talks to whom, and were not judged for {NEEDS_RELATIONS}."
            )
        yield from caveats(model) if model else ()
        if self._before_relations:
            yield "`rarepath hunt` searches the same logs for such things, with no model."
