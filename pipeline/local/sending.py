"""Delivery during a run on files, and the note beside the model of what is still to be sent."""

from collections.abc import Sequence
from pathlib import Path

from pipeline.alerts.ecs import Alert
from pipeline.alerts.published import Revision
from pipeline.destinations.background import BackgroundDelivery
from pipeline.destinations.history import load_histories, save_histories
from pipeline.destinations.routes import Route
from pipeline.local.allowing import say
from pipeline.local.stopping import Stop
from pipeline.words import counted


class Sender:
    """Delivers alerts. With a `note` file, the next run sends the rest, and repeats nothing."""

    def __init__(self, routes: Sequence[Route], note: Path | None, run_stop: Stop | None) -> None:
        self._note, self._histories = note, load_histories(note)
        self._run_stop, self.stop = run_stop, Stop()
        self._queues = {
            route.name: BackgroundDelivery(route, self._histories[route.name], self._is_stopping)
            for route in routes
        }

    def send(self, alerts: list[Alert]) -> None:
        revisions = [Revision.of(alert) for alert in alerts] if self._queues else []
        for queue in self._queues.values():
            queue.add(revisions)

    def keep(self) -> None:
        """Store what waits. Do so before saving the model, which will not raise it again."""
        if self._note and self._queues:
            for name, queue in self._queues.items():
                self._histories[name].waiting = queue.waiting()
            save_histories(self._histories, self._note)

    def close(self) -> str | None:
        """Deliver the rest, unless a signal comes. Return a sentence on any losses."""
        with self.stop.on_signals():
            for queue in self._queues.values():
                queue.close()
            self.keep()
        self._warn_of_stranded()
        losses = []
        for queue in self._queues.values():
            left, route, counts = len(queue.waiting()), queue.delivery.route, queue.delivery.counts
            say(f"delivered to {route}: {counts['delivered']:,}")
            if lost := left + queue.dropped + counts["refused"]:
                kept = f" ({left:,} of them wait for the next run)" if left and self._note else ""
                losses.append(f"{lost:,} to {route}{kept}")
        return f"revisions of alerts were not delivered: {', '.join(losses)}" if losses else None

    def _is_stopping(self) -> bool:
        """With no note to keep what waits, a run that was stopped still delivers it."""
        return bool(self.stop.signal or (self._note and self._run_stop and self._run_stop.signal))

    def _warn_of_stranded(self) -> None:
        for name, history in self._histories.items():
            if history.waiting and name not in self._queues:
                say(
                    f"warning: {name} has not had {counted(len(history.waiting), 'revision')} of "
                    f"alerts, and this run has no such destination. If its URL has changed, give "
                    f"--to {name}=URL from now on. To drop what waits, remove {self._note}"
                )
