"""`rarepath detect`"""

from collections import Counter
from contextlib import ExitStack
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
from pipeline.cli.summary import HomeCheck, describe, threshold
from pipeline.errors import RarepathError


def command(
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
    from pipeline.alerts.ecs import Alert
    from pipeline.alerts.settings import AlertSettings
    from pipeline.alerts.terminal import AlertPrinter, json_line
    from pipeline.cli.score_file import ScoreFile
    from pipeline.cli.watching import Interruption, WatchedAllowList, alerting, write_report
    from pipeline.detector.alerting import Alerter, RunReport
    from pipeline.detector.embedded import Detector
    from pipeline.detector.model_file import load_checkpoint, save_checkpoint
    from pipeline.detector.settings import DetectorSettings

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
    allow = WatchedAllowList(alert_settings.allow_list) if alert_settings.allow_list else None
    loaded = load_checkpoint(model) if model else None
    start = loaded.adjusted(settings) if loaded else settings
    detector, alerter = Detector(start, frozen=frozen, allow=allow), Alerter(alert_settings)
    if loaded and loaded.position:
        alerter.apply(loaded.position.alerts)
    _check_outputs(scores, alerts, report, save, [*files, model, alert_settings.allow_list])
    if detector.model:
        typer.echo(threshold(detector.model), err=True)
    home, interruption, announced = HomeCheck(), Interruption(), model is not None
    page, revisions = RunReport() if report else None, Counter[str]()
    live = alert_settings.openings_only or not all(file.is_file() for file in files)
    printer = AlertPrinter(live=live)
    with ExitStack() as stack:
        copy = (
            stack.enter_context(alerts.open("a", encoding="utf-8", buffering=1)) if alerts else None
        )

        def send(due: list[Alert]) -> None:
            revisions.update(alert["rarepath"]["status"] for alert in due)
            if copy:
                copy.writelines(map(json_line, due))
            if page:
                page.add_alerts(due)
            printer.print(due)

        sensor = detector.model.sensor if detector.model else None
        batches = stack.enter_context(reading(files, format, sensor))
        score_file = ScoreFile(stack.enter_context(scores.open("wb"))) if scores else None
        follow = stack.enter_context(alerting(alerter, send))
        for batch in interruption.until(batches):
            for scored in detector.process(batch):
                if not announced:
                    warmed = f"warmed up on {detector.counts['warming']:,} records"
                    typer.echo("\n".join([warmed, *describe(scored.model)]), err=True)
                    announced = True
                home.count(scored.records)
                if score_file:
                    score_file.write(scored.records)
                if page:
                    page.add(scored)
                follow(scored)
        if score_file:
            score_file.skip_to(detector.counts["warming"])
    counts = detector.counts
    tally = ", ".join(f"{counts[name]:,} {name}" for name in ("warming", "scored", "flagged"))
    notes = [f"scores: {tally}", f"alerts: {revisions['open']:,}"]
    notes += [allow.summary(), *home.warnings()] if allow else home.warnings()
    if not counts["scored"]:
        notes.append(
            f"warning: nothing was scored, as warm-up takes {settings.warm_up:,} records or a day; "
            "train a model on earlier logs, or lower RAREPATH_WARM_UP"
        )
    typer.echo("\n".join(notes), err=True)
    if page and report:
        write_report(page, report, files)
    if save:
        # What was set for this run alone is not saved.
        kept = loaded.model.settings if loaded else settings
        save_checkpoint(detector.checkpoint.kept(kept, alerter.dump()), save)
    if interruption.happened:
        raise typer.Exit(130)


def _check_outputs(
    scores: Path | None,
    alerts: Path | None,
    report: Path | None,
    save: Path | None,
    used: list[Path | None],
) -> None:
    from pipeline.alerts import report as reports
    from pipeline.detector.model_file import check_replaceable
    from pipeline.outputs import begins_with, check_output

    def identity(path: Path) -> object:
        return (path.stat().st_dev, path.stat().st_ino) if path.exists() else path.resolve()

    taken = {identity(path) for path in (*used, save) if path}
    for flag, path in {"--scores": scores, "--alerts": alerts, "--report": report}.items():
        if path:
            if identity(path) in taken:
                raise RarepathError(f"{flag} would overwrite {path}, which this run uses")
            taken.add(identity(path))
    if scores:
        check_output(scores, "file of scores", begins_with(b"row,score,"))
    if alerts:
        check_output(alerts, "file of alerts", _holds_alerts)
    if report:
        reports.check_replaceable(report)
    if save:
        check_replaceable(save)


def _holds_alerts(path: Path) -> bool:
    with path.open("rb") as file:
        return b'"rarepath":{"alert_id"' in file.readline(1 << 16)
