"""One day of a network's logs, which can be run again and again with attacks added."""

from collections import Counter
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from pipeline.alerts.allow_list import AllowList
from pipeline.alerts.ecs import Alert
from pipeline.alerts.published import final_alerts
from pipeline.alerts.settings import AlertSettings
from pipeline.detector.alerting import Alerter
from pipeline.detector.embedded import Detector
from pipeline.detector.model.checkpoint import Checkpoint
from pipeline.detector.settings import DetectorSettings
from pipeline.detector.tracking.entities import identify
from pipeline.detector.training import train
from pipeline.errors import RarepathError
from pipeline.records.schema import BENIGN, END
from pipeline.records.simulator import DAY, HOUR, Drawn, Network, with_attacks
from pipeline.words import parse_time, span

MIN_TESTED_SECONDS = HOUR  # Less leaves no room for most attacks.
_HOUR_OF_END = END // HOUR


class Outcome(NamedTuple):
    """What became of one attack."""

    alerts: list[Alert]  # the last revision of each that has one of its rows among the samples
    delay: float | None  # seconds from its first row to its first alert

    @property
    def kinds(self) -> list[str]:
        return list(dict.fromkeys(alert["rule"]["name"] for alert in self.alerts))


class Replay:
    """Runs the logs once as they are, and keeps the detector as it was before their busiest day.

    Given settings and no checkpoint, it trains on the first half of the hours that have records.
    """

    def __init__(
        self,
        records: pl.DataFrame,
        start: Checkpoint | DetectorSettings,
        allow_list: AllowList | None = None,
    ) -> None:
        self._allow_list = allow_list or AllowList()
        records = tested = records.sort(END, maintain_order=True)
        hours = records.select(_HOUR_OF_END.unique(maintain_order=True)).to_series()
        if not isinstance(start, Checkpoint):
            tested = records.filter(hours[len(hours) // 2] <= _HOUR_OF_END)
        before, self._day, after = _around_busiest_day(tested)
        self.begin, self.end = self._day.select(END.min(), END.max().alias("end")).row(0)
        if self.end - self.begin < MIN_TESTED_SECONDS:
            raise RarepathError(
                f"a drill needs an hour of logs to attack, and got {span(self.end - self.begin)}; "
                "without --model it first trains on half of the logs"
            )

        settings = start.model.settings if isinstance(start, Checkpoint) else start
        network = Network.of(identify(records, settings.home_net))
        seen = set(self._day["src_ip"])
        in_use = tuple(host for host in network.workstations if host in seen)
        self.network = replace(network, workstations=in_use or network.workstations)

        self.trained_on = len(records) - len(tested)
        if not isinstance(start, Checkpoint):
            earlier = records.head(self.trained_on)
            start = train(earlier.filter(pl.col("label").fill_null(BENIGN) == BENIGN), settings)
        self._checkpoint, self._alerter = start, Alerter(AlertSettings())
        clean = _Trial(start, self._alerter, self._allow_list)
        if len(before):
            clean.follow(before)
            # The alerter remembers how much of the budget the earlier days have spent.
            self._checkpoint, self._alerter = clean.detector.checkpoint, deepcopy(clean.alerter)
        clean.follow(pl.concat([self._day, after]))
        self.alerts = clean.close()  # with no attack added
        self.days: float = tested.select(_HOUR_OF_END.n_unique()).item() * HOUR / DAY

    def __len__(self) -> int:
        """The records that each run has to score."""
        return len(self._day)

    def busy_moment(self, host: str, seconds: float, rng: np.random.Generator) -> float:
        """A time at which the host is in use, and which leaves `seconds` of the day if it can."""
        latest = max(self.end - seconds, self.begin + (self.end - self.begin) / 10)
        times = self._day.filter(pl.col("ts").is_between(self.begin, latest), src_ip=host)["ts"]
        return float(
            rng.choice(times.to_numpy()) if len(times) else rng.uniform(self.begin, latest)
        )

    def run(self, attacks: Sequence[Drawn]) -> list[Outcome]:
        run = _Trial(self._checkpoint, self._alerter, self._allow_list)
        run.follow(with_attacks(self._day, attacks))
        run.close()
        return [run.outcome(attack) for attack in attacks]


def _around_busiest_day(records: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]:
    """The records before, within and after the 24 hours that have the most of them."""
    ends = records.select(END).to_series().to_numpy()
    stops = np.searchsorted(ends, ends + DAY)
    first = int(np.argmax(stops - np.arange(len(ends))))
    return records[:first], records[first : stops[first]], records[stops[first] :]


class _Trial:
    """A detector with its alerter, and what they have said."""

    def __init__(self, checkpoint: Checkpoint, alerter: Alerter, allow_list: AllowList) -> None:
        allow, confirmed = allow_list.counting(Counter()), allow_list.confirmed
        self.detector = Detector(checkpoint, metrics=False, allow=allow, confirmed=confirmed)
        self.alerter = deepcopy(alerter)
        self._revisions: list[Alert] = []
        self._alerts: list[Alert] = []
        self._flagged: dict[str, float] = {}  # the end of each flagged row, by its id

    def follow(self, records: pl.DataFrame) -> None:
        for scored in self.detector.process(records.with_columns(label=pl.lit(None, pl.String))):
            self._revisions += self.alerter.follow(scored, 0)
            if len(scored.findings):  # They include lookups, which the scored records do not.
                flagged = scored.findings.filter(pl.col("score") >= 1, ~pl.col("allowed"))
                self._flagged.update(flagged.select("id", END).iter_rows())

    def close(self) -> list[Alert]:
        """The last revision of each alert that no other has absorbed."""
        self._revisions += self.alerter.flush(0)
        self._alerts = final_alerts(self._revisions)
        return self._alerts

    def outcome(self, attack: Drawn) -> Outcome:
        rows, ids, times = set(attack.rows["id"]), set[str](), list[float]()
        for revision in self._revisions:
            ours = revision["rarepath"]
            if any(sample.get("id") in rows for sample in ours.get("samples", ())):
                ids.add(ours["alert_id"])
                times.append(parse_time(revision["event"]["end"]).timestamp())
            if ours["alert_id"] in ids and "merged_into" in ours:
                ids.add(ours["merged_into"])
        alerts = [alert for alert in self._alerts if alert["rarepath"]["alert_id"] in ids]
        if not alerts:
            return Outcome([], None)
        # A revision covers a whole batch, but a live detector alerts at the first flagged row.
        times += (self._flagged[row] for row in rows & self._flagged.keys())
        return Outcome(alerts, max(min(times) - min(attack.rows["ts"]), 0))
