"""`rarepath hunt`"""

import sys
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pipeline.bus.operations.process import tune_heaps
from pipeline.cli.alert_options import AllowListFile, ReportFile, allow_list_in
from pipeline.cli.history import HistoryFolder
from pipeline.cli.indicators import IndicatorFiles, indicators_of_run
from pipeline.cli.options import HomeNet
from pipeline.cli.reading import Columns, Files, Format, reading
from pipeline.cli.sending import MinLevel, To, sending
from pipeline.cli.summary import HomeCheck

if TYPE_CHECKING:
    from pipeline.alerts.ecs import Alert
    from pipeline.web.report import Report


def command(
    context: typer.Context,
    files: Files,
    top: Annotated[int, typer.Option(min=1, max=1000, help="How many leads to give.")] = 20,
    report: ReportFile = None,
    history: HistoryFolder = None,
    to: To = None,
    min_level: MinLevel = None,
    allow_list: AllowListFile = None,
    indicators: IndicatorFiles = None,
    format: Format = None,
    columns: Columns = None,
    home_net: HomeNet = None,
) -> None:
    """Rank the leads in logs, with no model: which host should be looked at first?"""
    tune_heaps()
    from rich.console import Console

    from pipeline.alerts.published import Revision
    from pipeline.detector.learning.spooling import spooled
    from pipeline.detector.settings import DetectorSettings
    from pipeline.hunt.search import leads_in
    from pipeline.identity.names import Names
    from pipeline.local.run_files import RunFiles
    from pipeline.ranking.findings import findings_of
    from pipeline.words import visible

    settings = DetectorSettings.load(home_net=home_net)
    named = RunFiles(files, report=report, history=history)
    named.check(allow_list)
    rules, hits = allow_list_in(allow_list), Counter[str]()
    listed = indicators_of_run(indicators, allow_list)
    outlet = context.with_resource(sending(to, min_level, _print))
    recorder = context.with_resource(named.recording())
    with reading(files, format, columns=columns, names=Names(settings.home_net)) as batches:
        flows = context.with_resource(spooled(batches, settings.home_net))
    with Console(stderr=True).status("Hunting"):
        on_findings = (lambda rows: recorder.add_findings(findings_of(rows))) if recorder else None
        leads = leads_in(flows, settings, top, rules, hits, listed, on_findings)
        home, page = HomeCheck(), _page_of(leads, allow_list) if report else None
        for batch in flows.batches(None if recorder else ["ts", *home.COLUMNS]):
            home.count(batch)
            if recorder:
                recorder.add(batch)
            if page:
                page.add_traffic(batch)

    notes = [] if leads else ["no leads: nothing in these logs comes near an alert"]
    if hits:
        notes.append(rules.describe_hits(hits))
    if recorder:
        recorder.add_alerts(map(Revision.of, leads))
        recorder.flush()
    try:
        outlet(leads)
    finally:  # as when a pipe is closed
        if page and report:
            page.history = recorder.folder.path if recorder else None
            page.write(report, f"Leads in {named.describe_logs()}", notes, warnings=home.warnings())
    for line in (*notes, *(recorder.summary() if recorder else ()), *home.warnings()):
        typer.echo(visible(line), err=True)


def _page_of(leads: list["Alert"], allow_list: Path | None) -> "Report":
    from pipeline.alerts.settings import AlertSettings
    from pipeline.web.report import Report

    page = Report(ranked=True)
    page.add_alerts(leads)
    page.allow_list = AlertSettings.load(allow_list=allow_list).allow_list
    return page


def _print(leads: list["Alert"]) -> None:
    from rich.console import Console

    from pipeline.alerts.terminal import json_line
    from pipeline.hunt.terminal import print_leads

    if not sys.stdout.isatty():
        sys.stdout.writelines(map(json_line, leads))
    elif leads:
        print_leads(leads, Console())
