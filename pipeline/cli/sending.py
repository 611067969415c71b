"""`--to` and `--min-level`, for the verbs that find alerts in files."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pipeline.errors import RarepathError

if TYPE_CHECKING:
    from pipeline.alerts.ecs import Alert

Outlet = Callable[[list["Alert"]], None]
Level = StrEnum("Level", ("low", "medium", "high"))
To = Annotated[
    list[str] | None,
    typer.Option(
        "--to",
        metavar="URL",
        help="Deliver alerts to opensearch://, elasticsearch:// or any URL of Apprise. Repeatable.",
    ),
]
MinLevel = Annotated[
    Level | None, typer.Option("--min-level", help="Deliver no alert below this level.")
]
URL_AS_PATH = re.compile(r"([\w-]+=)?[\w+]{2,}:/")  # a path has one slash where the URL had two


def no_urls(paths: list[Path]) -> list[Path]:
    """A second URL after `--to` is taken for an input, and "cannot read" would quote its secret."""
    for number, path in enumerate(paths, 1):
        if URL_AS_PATH.match(str(path)) and not path.exists():
            raise RarepathError(
                f"input number {number} is a URL. Inputs are files or folders, and each "
                "destination takes a --to of its own"
            )
    return paths


@contextmanager
def sending(
    to: list[str] | None, min_level: Level | None, outlet: Outlet, model: Path | None = None
) -> Iterator[Outlet]:
    """Yield `outlet`, made to deliver too. The block's end waits for that, and fails on a loss.

    What was delivered is noted beside the `model` that the run saves, so that the next run does
    not tell people again of an alert that goes on. That run also sends what an outage held up.

    The setting `to` is not read: a look at old logs should not wake those whom `forward` tells.
    """
    if not to:
        if min_level:
            raise RarepathError("--min-level chooses what --to delivers: give --to as well")
        yield outlet
        return
    from pipeline.alerts.published import Revision
    from pipeline.destinations.background import BackgroundDelivery
    from pipeline.destinations.history import load_histories, save_histories
    from pipeline.destinations.routes import routes
    from pipeline.destinations.settings import ForwardSettings

    settings = ForwardSettings.load(to=to, min_level=min_level and min_level.value)
    noted = model and model.with_name(f".{model.name}.delivered")
    histories = load_histories(noted)
    queues = [BackgroundDelivery(route, histories[route.name]) for route in routes(settings)]
    for queue in queues:
        queue.add(histories[queue.delivery.route.name].waiting)

    def send(alerts: list["Alert"]) -> None:
        revisions = [Revision.of(alert) for alert in alerts]
        for queue in queues:
            queue.add(revisions)
        outlet(alerts)

    losses = []
    try:
        yield send
    finally:
        for queue in queues:
            left, route, counts = queue.close(), queue.delivery.route, queue.delivery.counts
            histories[route.name].waiting = left
            typer.echo(f"delivered to {route}: {counts['delivered']:,}", err=True)
            if lost := len(left) + queue.dropped + counts["refused"]:
                kept = f" ({len(left):,} of them wait for the next run)" if left and noted else ""
                losses.append(f"{lost:,} to {route}{kept}")
        if noted:
            save_histories(histories, noted)
    if losses:
        raise RarepathError(f"revisions of alerts were not delivered: {', '.join(losses)}")
