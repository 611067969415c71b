"""`rarepath run`"""

import logging
import time
from enum import StrEnum
from typing import Annotated

import typer

from pipeline.cli.connecting import connected
from pipeline.cli.options import (
    Budget,
    Exclude,
    Frozen,
    HomeNet,
    Hops,
    LogJson,
    MetricsPort,
    Refresh,
    SelectedScore,
    Withhold,
)
from pipeline.errors import RarepathError

Role = StrEnum("Role", ("assign", "update", "score"))


def command(
    role: Annotated[
        list[Role] | None, typer.Option(help="Repeat it for more. By default: all three.")
    ] = None,
    frozen: Frozen = False,
    publish_scores: Annotated[
        bool, typer.Option("--publish-scores", help="Send every score to NAMESPACE.scores.")
    ] = False,
    metrics_port: MetricsPort = None,
    log_json: LogJson = False,
    home_net: HomeNet = None,
    exclude: Exclude = None,
    hops: Hops = None,
    budget: Budget = None,
    score: SelectedScore = None,
    withhold: Withhold = None,
    refresh: Refresh = None,
) -> None:
    """Run a worker. Start more of them to go faster."""
    from pipeline.bus.operations.process import tune_process

    started = time.time()
    roles = [each.value for each in Role if not role or each in role]
    tune_process(roles)

    from pipeline.alerts.settings import AlertSettings
    from pipeline.bus.operations.logs import start_log
    from pipeline.bus.operations.service import serve
    from pipeline.bus.settings import BusSettings
    from pipeline.detector.settings import DetectorSettings

    bus = BusSettings.load(
        frozen=frozen or None,
        publish_scores=publish_scores or None,
        metrics_port=metrics_port,
        log_json=log_json or None,
    )
    start_log(bus.log_json)
    try:
        settings = DetectorSettings.load(
            home_net=home_net,
            exclude=exclude,
            hops=hops,
            budget=budget,
            score=score,
            withhold=withhold,
            refresh=refresh,
        )
        with connected(bus) as store:
            serve(store, roles, settings, AlertSettings.load(), started)
    except RarepathError as error:
        if not bus.log_json:
            raise
        logging.getLogger(__name__).error(error)
        raise typer.Exit(1) from None
