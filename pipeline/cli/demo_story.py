"""The demo in words: what each attacker did, and under it what rarepath said."""

from collections.abc import Mapping, Sequence

from rich.console import Console
from rich.padding import Padding
from rich.status import Status
from rich.table import Table
from rich.text import Text

from pipeline.alerts.ecs import SEVERITIES, Alert
from pipeline.alerts.terminal import COLOURS, LONGEST_LINE
from pipeline.records.schema import BENIGN
from pipeline.records.simulator import ATTACKS, Stage
from pipeline.words import counted, moment, parse_time

DEEDS = {
    "scan": "{first} scans its neighbours.",
    "flood": "{first} floods a server outside.",
    "guessing": "{first} guesses SSH passwords.",
    "beacon": "Malware on {first} calls home.",
    "exfiltration": "{first} sends gigabytes to a stranger.",
    "order": "A script on {first} uses ordinary services in the wrong order.",
    "foothold": "An intruder gains a foothold on {first}, which calls home at uneven times.",
    "lateral": "The intruder moves on to the file server: {path}.",
    "slow-upload": "The file server, {first}, leaks its files in small pieces, for hours.",
}
FALSE_SHOWN = 2
CLOCK = "%a %H:%M"

Row = tuple[Text | str, str]  # a time or a level, and a sentence


class Story:
    def __init__(self, stderr: bool) -> None:
        self._console = Console(stderr=stderr, markup=False, highlight=False)
        self._console.width = min(self._console.width, LONGEST_LINE)

    def say(self, text: str, style: str = "") -> None:
        self._console.print(text, style=style)

    def waiting(self, text: str) -> Status:
        return self._console.status(text)

    def tell(
        self, stages: Sequence[Stage], alerts: Sequence[Alert], labels: Mapping[str, str]
    ) -> None:
        """An alert is about a stage if one of its samples is: `labels` has each record's, by id."""

        def about(alert: Alert) -> set[str]:
            return {labels[sample["id"]] for sample in alert["rarepath"]["samples"]} - {BENIGN}

        loud = [stage for stage in stages if stage.name in ATTACKS]
        quiet = [stage for stage in stages if stage.name not in ATTACKS]
        campaign = [alert for alert in alerts if about(alert) - set(ATTACKS)]
        intrusions = [alert for alert in campaign if alert["rule"]["name"] == "intrusion"]
        found = set[str]().union(*map(about, alerts))

        self.say("\nA quiet intrusion\n", "bold underline")
        for stage in quiet:
            self._say_deed(stage)
        if missed := [stage.name for stage in quiet if stage.name not in found]:
            self.say(f"No alert shows this part of it: {', '.join(missed)}.")
        self.say("")
        for intrusion in intrusions:
            self._show_steps(intrusion)
        if not intrusions:
            self._show(campaign)

        self.say("\nLouder attacks, each on its own", "bold underline")
        for stage in loud:
            self.say("")
            self._say_deed(stage)
            self._show([alert for alert in alerts if stage.name in about(alert)])
        if false := [alert for alert in alerts if not about(alert)]:
            self.say("\nFalse alerts\n", "bold underline")
            false.sort(key=lambda alert: -SEVERITIES[alert["rarepath"]["severity"]])
            self._show(false[:FALSE_SHOWN], more=len(false[FALSE_SHOWN:]))
        counts = [sum(stage.name in found for stage in part) for part in (quiet, loud)]
        self.say(
            f"\nFound {counts[0]} of {len(quiet)} stages of the intrusion and {counts[1]} of "
            f"{len(loud)} other attacks, with {counted(len(false), 'false alert')}.",
            "bold",
        )

    def _say_deed(self, stage: Stage) -> None:
        deed = DEEDS[stage.name].format(first=stage.hosts[0], path=" → ".join(stage.hosts))
        self._print([(f"{moment(stage.begin):{CLOCK}}", deed)], "bold", indent=0)

    def _show_steps(self, intrusion: Alert) -> None:
        steps = intrusion["rarepath"]["stages"]
        hosts = counted(len(intrusion["host"]["ip"]), "host")
        headline = f"rarepath joins {len(steps)} steps on {hosts} into one intrusion:"
        told = [(f"{parse_time(step['start']):{CLOCK}}", step["message"]) for step in steps]
        self._print([(_level(intrusion), headline), *told])

    def _show(self, alerts: Sequence[Alert], more: int = 0) -> None:
        rows: list[Row] = [(_level(alert), alert["message"]) for alert in alerts]
        if more:
            rows.append(("", f"And {more} more, of no higher level."))
        self._print(rows or [(Text("missed", "bold"), "No alert.")])

    def _print(self, rows: Sequence[Row], style: str = "", indent: int = 2) -> None:
        grid = Table.grid(padding=(0, 1))
        grid.add_column(width=10)
        for row in rows:
            grid.add_row(*row, style=style)
        self._console.print(Padding.indent(grid, indent))


def _level(alert: Alert) -> Text:
    level = alert["rarepath"]["severity"]
    return Text(level, COLOURS[level])
