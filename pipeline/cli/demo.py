"""`rarepath demo`"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

import typer

from pipeline.cli.alert_options import ReportFile
from pipeline.cli.serve import Port, run

if TYPE_CHECKING:
    import polars as pl

    from pipeline.alerts.ecs import Alert

HOSTS = 20
LEARNED_DAYS, ATTACKED_DAYS = 7, 2


def command(
    context: typer.Context,
    report: ReportFile = None,
    serve: Annotated[bool, typer.Option("--serve", help="Then open the console on it.")] = False,
    port: Port = None,
    seed: Annotated[int, typer.Option(help="The same seed gives the same office.")] = 0,
) -> None:
    """Simulate a small office, learn it, attack it, and show the alerts."""
    import polars as pl

    from pipeline.alerts.ecs import Alert
    from pipeline.alerts.published import final_alerts
    from pipeline.alerts.settings import AlertSettings
    from pipeline.alerts.terminal import AlertPrinter
    from pipeline.cli.demo_story import Story
    from pipeline.detector.alerting import Alerter
    from pipeline.detector.embedded import Detector
    from pipeline.detector.settings import DetectorSettings
    from pipeline.detector.training import train
    from pipeline.local.report import RunReport
    from pipeline.local.results import Results
    from pipeline.records.schema import END
    from pipeline.records.simulator import ATTACKS, CAMPAIGN, DAY, Office, simulate, spread, truth
    from pipeline.records.simulator.names import with_names
    from pipeline.web.report import check_replaceable
    from pipeline.web.server import listen
    from pipeline.web.settings import ConsoleSettings

    if report:
        check_replaceable(report)
    console = ConsoleSettings.load(console_port=port) if serve else None
    listener = console and context.with_resource(listen(console))
    piped = not sys.stdout.isatty()  # then the story makes way for the alerts' documents
    story = Story(stderr=piped)
    office = Office(HOSTS, LEARNED_DAYS + ATTACKED_DAYS, seed)
    attacks = spread(office, LEARNED_DAYS * DAY, office.days * DAY, (*ATTACKS, CAMPAIGN))
    simulated = f"This traffic is simulated: an office of {HOSTS} workstations."
    story.say(f"{simulated} No packet is sent.", "bold")

    page, revisions = RunReport() if report else None, list[Alert]()
    with story.waiting("Learning a week of it (the first run also compiles, which takes longer)"):
        records = with_names(pl.concat(simulate(office, attacks)))
        ended = END.lt(office.start + LEARNED_DAYS * DAY)
        past, future = records.filter(ended), records.filter(~ended)
        results = Results(Alerter(AlertSettings()), page, revisions.extend)
        detector = Detector(train(past, DetectorSettings()))
        findings = []
        for scored in detector.process(future):
            results.follow(scored)
            findings.append(scored.findings)
        results.close()
    story.say(
        f"rarepath learned an ordinary week of {len(past):,} connections. Then it watched "
        f"{ATTACKED_DAYS} more days, with {len(future):,}, and was told nothing of the attacks."
    )

    alerts = final_alerts(revisions)
    alerts.sort(key=lambda alert: (alert["rule"]["name"] != "intrusion", alert["event"]["start"]))
    stages = [stage for attack in attacks for stage in truth(office, attack)]
    story.tell(stages, alerts, dict(future["id", "label"].iter_rows()))
    if piped and not serve:
        AlertPrinter(live=False).print(alerts)
    if report or serve:
        folder = Path(context.with_resource(TemporaryDirectory(prefix="rarepath-demo-")))
        history = _recorded(folder / "history", records, findings, alerts)
    if page and report:
        page.history = history
        page.write(report, "rarepath demo", [simulated])
        story.say(f"Open {report} to see the evidence and the hosts.")
    elif not serve:
        story.say("To see the evidence and the hosts: rarepath demo --serve")
    story.say("To search logs of your own: rarepath hunt FOLDER")
    if console and listener:
        from pipeline.alerts.allow_file import AllowFile
        from pipeline.detector.model_file import save_checkpoint
        from pipeline.web.files import follow_files
        from pipeline.web.sources import Sources

        save_checkpoint(detector.checkpoint, folder / "model")
        sources = Sources("a simulated office", AllowFile(folder / "allow.json"), history)
        follow_files(sources, folder / "model")
        run(sources, console, listener)


def _recorded(
    history: Path, records: "pl.DataFrame", findings: list["pl.DataFrame"], alerts: list["Alert"]
) -> Path:
    from pipeline.alerts.published import Revision
    from pipeline.detector.settings import DetectorSettings
    from pipeline.detector.tracking.entities import identify
    from pipeline.history.recorder import Recorder
    from pipeline.ranking.findings import findings_of

    recorder = Recorder(history, recognise=False)
    recorder.add(identify(records, DetectorSettings().home_net))
    for each in findings:
        recorder.add_findings(findings_of(each))
    recorder.add_alerts(map(Revision.of, alerts))
    recorder.flush()
    return history
