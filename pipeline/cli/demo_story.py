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
from pipeline.words import counted, moment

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
        about: dict[str, list[Alert]] = {stage.name: [] for stage in stages}
        false = []
        for alert in alerts:
            names = {labels[sample["id"]] for sample in alert["rarepath"]["samples"]} - {BENIGN}
            for name in names:
                about[name].append(alert)
            false += [] if names else [alert]
        loud = [stage for stage in stages if stage.name in ATTACKS]
        quiet = [stage for stage in stages if stage.name not in ATTACKS]
        for title, part in (("Attacks, each on its own", loud), ("A quiet campaign", quiet)):
            self.say(f"\n{title}", "bold underline")
            for stage in part:
                deed = DEEDS[stage.name].format(first=stage.hosts[0], path=" → ".join(stage.hosts))
                self.say(f"\n{moment(stage.begin):%a %H:%M}  {deed}", "bold")
                self._show(about[stage.name])
        if false:
            self.say("\nFalse alerts\n", "bold underline")
            false.sort(key=lambda alert: -SEVERITIES[alert["rarepath"]["severity"]])
            self._show(false[:FALSE_SHOWN], more=len(false[FALSE_SHOWN:]))
        found = [sum(bool(about[stage.name]) for stage in part) for part in (loud, quiet)]
        self.say(
            f"\nFound {found[0]} of {len(loud)} attacks and {found[1]} of {len(quiet)} stages of "
            f"the campaign, with {counted(len(false), 'false alert')}.",
            "bold",
        )

    def _show(self, alerts: Sequence[Alert], more: int = 0) -> None:
        rows = Table.grid(padding=(0, 1))
        rows.add_column(width=8)
        for alert in alerts:
            level = alert["rarepath"]["severity"]
            rows.add_row(Text(level, COLOURS[level]), alert["message"])
        if more:
            rows.add_row("", f"And {more} more, of no higher level.")
        if not alerts:
            rows.add_row(Text("missed", "bold"), "No alert.")
        self._console.print(Padding.indent(rows, 2))
