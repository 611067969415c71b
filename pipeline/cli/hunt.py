"""`rarepath hunt`"""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from pipeline.cli.alert_options import AllowListFile
from pipeline.cli.options import HomeNet
from pipeline.cli.reading import Columns, Files, Format, reading
from pipeline.cli.sending import MinLevel, To, sending
from pipeline.cli.summary import HomeCheck

if TYPE_CHECKING:
    from pipeline.alerts.ecs import Alert


def command(
    context: typer.Context,
    files: Files,
    top: Annotated[int, typer.Option(min=1, max=1000, help="How many leads to give.")] = 20,
    to: To = None,
    min_level: MinLevel = None,
    allow_list: AllowListFile = None,
    format: Format = None,
    columns: Columns = None,
    home_net: HomeNet = None,
) -> None:
    """Rank the leads in logs, with no model: which host should be looked at first?"""
    from collections import Counter

    from rich.console import Console

    from pipeline.alerts.allow_file import AllowFile
    from pipeline.alerts.allow_list import AllowList
    from pipeline.alerts.settings import AlertSettings
    from pipeline.detector.learning.spooling import spooled
    from pipeline.detector.settings import DetectorSettings
    from pipeline.hunt.search import leads_in
    from pipeline.records import Names
    from pipeline.words import visible

    settings = DetectorSettings.load(home_net=home_net)
    allow_list = AlertSettings.load(allow_list=allow_list).allow_list
    rules = AllowFile(allow_list).load() if allow_list else AllowList()
    outlet = context.with_resource(sending(to, min_level, _print))
    home, hits = HomeCheck(), Counter[str]()
    with reading(files, format, columns=columns, names=Names(settings.home_net)) as batches:
        flows = context.with_resource(spooled(batches, settings.home_net))
    with Console(stderr=True).status("Hunting"):
        leads = leads_in(flows, settings, top, rules, hits)
        for batch in flows:
            home.count(batch)
    outlet(leads)

    notes = [] if leads else ["no leads: nothing in these logs comes near an alert"]
    if allow_list:
        allowed = ", ".join(f"{count:,} by {id}" for id, count in hits.most_common()) or "none"
        notes.append(
            f"allowed: {allowed}" + f"; {allow_list} does not exist" * (not allow_list.exists())
        )
    for line in (*notes, *home.warnings()):
        typer.echo(visible(line), err=True)


def _print(leads: list["Alert"]) -> None:
    from rich.console import Console

    from pipeline.alerts.terminal import json_line
    from pipeline.hunt.terminal import print_leads

    if not sys.stdout.isatty():
        sys.stdout.writelines(map(json_line, leads))
    elif leads:
        print_leads(leads, Console())
