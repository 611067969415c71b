"""`rarepath detect`"""

from pathlib import Path
from typing import Annotated

import typer

from pipeline.cli.alert_options import AllowListFile, OpeningsOnly, ReportFile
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
from pipeline.cli.reading import Files, Format, reading
from pipeline.cli.sending import MinLevel, To, sending
from pipeline.cli.summary import HomeCheck, describe, threshold


def command(
    context: typer.Context,
    files: Files,
    model: Annotated[
        Path | None, typer.Option(help="A trained model. Without one, the first records train it.")
    ] = None,
    frozen: Frozen = False,
    scores: Annotated[Path | None, typer.Option(help="Write every record's score as CSV.")] = None,
    save: Annotated[
        Path | None, typer.Option(help="Write the model as it is at the end, with its hosts.")
    ] = None,
    alerts: Annotated[
        Path | None, typer.Option(help="Also append the alerts to this file, as JSON lines.")
    ] = None,
    report: ReportFile = None,
    to: To = None,
    min_level: MinLevel = None,
    allow_list: AllowListFile = None,
    openings_only: OpeningsOnly = None,
    format: Format = None,
    home_net: HomeNet = None,
    exclude: Exclude = None,
    hops: Hops = None,
    budget: Budget = None,
    score: SelectedScore = None,
    withhold: Withhold = None,
    refresh: Refresh = None,
) -> None:
    """Score the records of files, and print the alerts."""
    from pipeline.alerts.settings import AlertSettings
    from pipeline.alerts.terminal import AlertPrinter
    from pipeline.detector.embedded import Scored
    from pipeline.detector.settings import DetectorSettings
    from pipeline.local.run import Run, RunFiles
    from pipeline.local.watching import Interruption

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
    run = Run(
        RunFiles(files, model, scores, alerts, report, save), settings, alert_settings, frozen
    )
    detector, allow, home, interruption = run.detector, run.allow, HomeCheck(), Interruption()
    if detector.model:
        typer.echo(threshold(detector.model), err=True)

    def watch(scored: Scored) -> None:
        if not model and detector.counts["scored"] == len(scored.records):
            warmed = f"warmed up on {detector.counts['warming']:,} records"
            typer.echo("\n".join([warmed, *describe(scored.model)]), err=True)
        home.count(scored.records)

    live = alert_settings.openings_only or not all(file.is_file() for file in files)
    outlet = context.with_resource(sending(to, min_level, AlertPrinter(live=live).print))
    with reading(files, format, detector.model.sensor if detector.model else None) as batches:
        opened = run.score(interruption.until(batches), outlet, watch)
    counts = detector.counts
    tally = ", ".join(f"{counts[name]:,} {name}" for name in ("warming", "scored", "flagged"))
    notes = [f"scores: {tally}", f"alerts: {opened:,}"]
    notes += [allow.summary(), *home.warnings()] if allow else home.warnings()
    if not counts["scored"]:
        notes.append(
            f"warning: nothing was scored, as warm-up takes {settings.warm_up:,} records or a day; "
            "train a model on earlier logs, or lower RAREPATH_WARM_UP"
        )
    typer.echo("\n".join(notes), err=True)
    run.finish()
    if interruption.happened:
        raise typer.Exit(130)
