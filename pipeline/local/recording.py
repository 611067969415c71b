"""What a detector's run adds to its history, and the indicators that warm-up passed over."""

from collections import Counter
from collections.abc import Iterator, Sequence

import polars as pl

from pipeline.detector.tracking.entities import identify
from pipeline.history.recorder import Recorder
from pipeline.ranking.batch import Indicators
from pipeline.ranking.findings import findings_of
from pipeline.records.kinds import kind_of_batch
from pipeline.words import counted, visible

MAX_NAMED = 5  # A warning names this many indicators.


class Recording:
    def __init__(
        self, recorder: Recorder | None, indicators: Indicators | None, home_net: Sequence[str]
    ) -> None:
        self._recorder, self._indicators, self._home_net = recorder, indicators, home_net
        self._unalerted = Counter[str]()

    def add(
        self, records: pl.DataFrame, scored: list[pl.DataFrame], findings: list[pl.DataFrame]
    ) -> None:
        """Take a batch, and what the detector made of it: all but warm-up and lookups."""
        if not (len(records) and kind_of_batch(records).has_hosts):
            return
        flows, lookup = (~records["lookup"]).cum_sum(), records["lookup"]
        warm_up_flows = flows[-1] - sum(map(len, scored))
        warming = (flows <= warm_up_flows) & bool(warm_up_flows or not scored)
        if self._indicators and warming.any():
            listed = self._indicators(identify(records.filter(warming), self._home_net))
            self._unalerted.update(listed["indicator"].drop_nulls())
        if self._recorder:
            if len(unscored := records.filter(warming | lookup)):
                self._recorder.add(identify(unscored, self._home_net))
            for part in scored:
                self._recorder.add(part)
            if findings := [part for part in findings if len(part)]:
                self._recorder.add_findings(
                    findings_of(pl.concat(findings, how="diagonal_relaxed"))
                )

    def summary(self) -> Iterator[str]:
        yield from self._recorder.summary() if self._recorder else ()
        if met := self._unalerted:
            named = ", ".join(value for value, _ in met.most_common(MAX_NAMED))
            yield visible(
                f"warning: warm-up gives no alerts, but its records match "
                f"{counted(len(met), 'indicator')}, such as {named}. `rarepath hunt` shows them."
            )
