"""The agent on the flagged topic: one for all hosts, which turns their findings into alerts."""

import numpy as np
import orjson

from pipeline.bus.agents.block_types import with_named_terms
from pipeline.bus.agents.columns import by_version, named_versions
from pipeline.bus.redis.models import Models
from pipeline.bus.redis.scoring import GROUPER, SCORED, note_version
from pipeline.bus.redis.store import Store
from pipeline.bus.step import MESSAGE_TIME, Batch, Output, received
from pipeline.detector.alerting import Alerter

BACKLOG_SECONDS = 30.0  # from a message's timestamp; an alert that comes later is marked
OPENED = "opened"  # alerts, by the hour on the wall clock


def last_day(opened: dict[str, int], now: float) -> dict[str, int]:
    return {hour: count for hour, count in opened.items() if int(hour) > now // 3600 - 24}


class GrouperAgent:
    def __init__(self, store: Store, models: Models) -> None:
        self._store, self._models = store, models

    def step(self, batches: list[Batch], output: Output) -> None:
        for batch in batches:
            if batch.partition:  # blocks that layout 1 spread over several groupers
                for flagged in received([batch], "flagged"):
                    output.send("flagged", with_named_terms(flagged))
                continue
            alerter: Alerter = batch.state
            alerts = []
            for findings in filter(len, received([batch], "flagged")):
                versions = named_versions(findings, self._store.layout.epoch)
                note_version(SCORED, [GROUPER], int(findings["version"].to_numpy().max()), output)
                for model, rows in by_version(findings, versions, self._models, output):
                    late = rows["backlog"] | (rows[MESSAGE_TIME] < batch.now - BACKLOG_SECONDS)
                    # Their order decides the ids, and all before a late record have waited too.
                    cut = int(np.flatnonzero(late).max(initial=-1)) + 1
                    alerts += alerter.push(model, rows[:cut], batch.now, backlog=True)
                    alerts += alerter.push(model, rows[cut:], batch.now)
            alerts += alerter.tick(batch.now)
            if opened := sum(alert["rarepath"]["status"] == "open" for alert in alerts):
                self._count(opened, batch.now, output)
            output.publish(
                "alerts", ((a["rarepath"]["alert_id"].encode(), orjson.dumps(a)) for a in alerts)
            )

    def _count(self, opened: int, now: float, output: Output) -> None:
        hours = self._store.counters(OPENED)
        output.increment(OPENED, {h: -hours[h] for h in hours.keys() - last_day(hours, now).keys()})
        output.increment(OPENED, {f"{now // 3600:.0f}": opened})
        output.count(alerts=opened)
