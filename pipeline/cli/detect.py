"""`rarepath detect`"""

from pathlib import Path
from typing import Annotated

import typer

from pipeline.bus.operations.process import tune_heaps
from pipeline.cli.alert_options import AllowListFile, OpeningsOnly, ReportFile
from pipeline.cli.history import HistoryFolder
from pipeline.cli.indicators import IndicatorFiles, indicators_of_run
from pipeline.cli.options import (
    Budget,
    Exclude,
    Frozen,
    HomeNet,
    Hops,
    Refresh,
    SelectedScore,
    Withhold,
)
from pipeline.cli.reading import Columns, Files, Format, reading
from pipeline.cli.sending import MinLevel, To, sending
from pipeline.cli.summary import HomeCheck, describe, threshold

NOTHING_SCORED = 3  # an exit status: 1 is an error, and 2 a mistake in the command line


def command(
    context: typer.Context,
    files: Files,
    model: Annotated[
        Path | None, typer.Option(help="A trained model. Without one, the first records train it.")
    ] = None,
    frozen: Frozen = False,
    scores: Annotated[Path | None, typer.Option(help="Write every record's score as CSV.")] = None,
    score_details: Annotated[
        bool,
        typer.Option(
            "--score-details", help="Add the time, addresses, id and evidence to --scores."
        ),
    ] = False,
    save: Annotated[
        Path | None, typer.Option(help="Write the model as it is at the end, with its hosts.")
    ] = None,
    alerts: Annotated[
        Path | None, typer.Option(help="Also append the alerts to this file, as JSON lines.")
    ] = None,
    report: ReportFile = None,
    history: HistoryFolder = None,
    to: To = None,
    min_level: MinLevel = None,
    allow_list: AllowListFile = None,
    indicators: IndicatorFiles = None,
    openings_only: OpeningsOnly = None,
    format: Format = None,
    columns: Columns = None,
    home_net: HomeNet = None,
    exclude: Exclude = None,
    hops: Hops = None,
    budget: Budget = None,
    score: SelectedScore = None,
    withhold: Withhold = None,
    refresh: Refresh = None,
) -> None:
    """Compare logs with what a model has learned, and print the alerts."""
    tune_heaps()
    from pipeline.alerts.settings import AlertSettings
    from pipeline.alerts.terminal import AlertPrinter
    from pipeline.detector.caveats import caveats
    from pipeline.detector.embedded import Scored
    from pipeline.detector.settings import DetectorSettings
    from pipeline.local.run import FileRun
    from pipeline.local.run_files import RunFiles
    from pipeline.records.files import is_live

    settings = DetectorSettings.load(
        home_net=home_net,
        exclude=exclude,
        hops=hops,
        budget=budget,
        score=score,
        withhold=withhold,
        refresh=refresh,
    )
    alert_settings = AlertSettings.load(allow_list=allow_list, openings_only=openings_only)
    named = RunFiles(files, model, scores, score_details, alerts, report, save, history)
    live = alert_settings.openings_only or is_live(files)
    listed = indicators_of_run(indicators, allow_list)
    # In this order, the model's lock also covers the note of what was delivered.
    run = context.with_resource(
        FileRun.opened(named, settings, alert_settings, frozen=frozen, indicators=listed)
    )
    outlet = context.with_resource(sending(to, min_level, AlertPrinter(live=live).print, run))
    home = HomeCheck()

    def watch(scored: Scored) -> None:
        counts = run.detector.counts
        if not model and counts["scored"] == len(scored.records):
            warmed = f"warmed up on {counts['warming']:,} records"
            typer.echo("\n".join([warmed, *describe(scored.model, warn=live)]), err=True)
        home.count(scored.records)

    if known := run.detector.model:
        # The summary has the caveats too, but a pipe may never end.
        typer.echo("\n".join([threshold(known), *(caveats(known) if live else ())]), err=True)
    sensor = known.sensor if known else None
    with reading(
        run.logs, format, sensor, columns, run.bookmarks, run.names, read_ahead=False
    ) as batches:
        run.score(batches, outlet, watch)
    typer.echo("\n".join([*run.summary_lines(), *home.warnings()]), err=True)
    run.stop.raise_failure()
    if run.stop.signal:
        raise typer.Exit(128 + run.stop.signal)
    if run.summary.scored_nothing:
        if sensor:
            typer.echo(
                f"The model scores only {sensor} records. For the logs of another sensor, "
                "train another model, or use `rarepath hunt`.",
                err=True,
            )
        raise typer.Exit(NOTHING_SCORED)
