"""`rarepath demo`"""

from typing import Annotated

import typer

from pipeline.cli.alert_options import ReportFile

HOSTS = 20
LEARNED_DAYS, ATTACKED_DAYS = 7, 2


def command(
    report: ReportFile = None,
    seed: Annotated[int, typer.Option(help="The same seed gives the same office.")] = 0,
) -> None:
    """Simulate a small office, learn it, attack it, and show the alerts."""
    import polars as pl
    from rich.console import Console

    from pipeline.alerts.ecs import Alert
    from pipeline.alerts.report import check_replaceable
    from pipeline.alerts.settings import AlertSettings
    from pipeline.alerts.terminal import AlertPrinter
    from pipeline.detector.alerting import Alerter
    from pipeline.detector.embedded import Detector
    from pipeline.detector.settings import DetectorSettings
    from pipeline.detector.training import train
    from pipeline.local.report import RunReport
    from pipeline.local.results import Results
    from pipeline.records.schema import BENIGN
    from pipeline.records.simulator import ATTACKS, CAMPAIGN, DAY, Office, simulate, spread, truth
    from pipeline.words import counted, moment

    if report:
        check_replaceable(report)
    console = Console(stderr=True, markup=False, highlight=False)
    office = Office(HOSTS, LEARNED_DAYS + ATTACKED_DAYS, seed)
    attacks = spread(office, LEARNED_DAYS * DAY, office.days * DAY, (*ATTACKS, CAMPAIGN))
    stages = [stage for attack in attacks for stage in truth(office, attack)]
    simulated = f"This traffic is simulated: an office of {HOSTS} workstations."
    console.print(f"{simulated} No packet is sent.", style="bold")

    with console.status("Learning a week of it (the first run also compiles, which takes longer)"):
        records = pl.concat(simulate(office, attacks))
        ended = pl.col("ts") + pl.col("duration").fill_null(0) < office.start + LEARNED_DAYS * DAY
        past, future = records.filter(ended), records.filter(~ended)
        checkpoint = train(past, DetectorSettings())
        batches = list(Detector(checkpoint).process(future))
    states = len(checkpoint.model.contexts)
    console.print(f"Learned {states} states from a week of {len(past):,} connections.")
    console.print(
        f"Then come {ATTACKED_DAYS} days with {len(ATTACKS)} attacks, and a quiet campaign in "
        f"{len(stages) - len(ATTACKS)} stages:\n"
    )
    for stage in stages:
        console.print(f"  {moment(stage.begin):%Y-%m-%d %H:%M}  {stage}")
    console.print()

    page, revisions = RunReport() if report else None, list[Alert]()
    results = Results(Alerter(AlertSettings()), page, revisions.extend)
    for scored in batches:
        results.follow(scored)
    results.close()
    alerts = {alert["rarepath"]["alert_id"]: alert for alert in revisions}.values()
    AlertPrinter(live=False).print(sorted(alerts, key=lambda alert: alert["event"]["start"]))

    flagged = future["label"].filter(pl.concat(scored.records["flagged"] for scored in batches))
    caught, benign = set(flagged) - {BENIGN}, (future["label"] == BENIGN).sum()
    console.print(
        f"{counted(len(alerts), 'alert')}. Flagged: "
        f"{len(caught & set(ATTACKS))} of {len(ATTACKS)} attacks, "
        f"{len(caught - set(ATTACKS))} of {len(stages) - len(ATTACKS)} stages of the campaign, "
        f"and {(flagged == BENIGN).sum():,} of {benign:,} ordinary connections."
    )
    if page and report:
        page.write(report, "rarepath demo", [simulated])
        console.print(f"The report is in {report}.")
    else:
        console.print("Add --report demo.html to see why each alert was raised.")
