"""`rarepath drill`"""

import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pipeline.cli.alert_options import AllowListFile, allow_list_in
from pipeline.cli.options import Budget, HomeNet
from pipeline.cli.reading import Columns, Files, Format, reading
from pipeline.errors import RarepathError

if TYPE_CHECKING:
    import polars as pl

MAX_RECORDS = 5_000_000  # A drill holds its logs in memory.


def command(
    files: Files,
    model: Annotated[
        Path | None,
        typer.Option(help="A model of earlier logs. Without one, the first half trains it."),
    ] = None,
    only: Annotated[
        str | None, typer.Option(metavar="TECHNIQUE,...", help="Try only these techniques.")
    ] = None,
    seed: Annotated[int, typer.Option(help="Chooses each attack's variant, host and time.")] = 0,
    allow_list: AllowListFile = None,
    format: Format = None,
    columns: Columns = None,
    home_net: HomeNet = None,
    budget: Budget = None,
) -> None:
    """Add attacks to a copy of your logs, and see which are found. No packet is sent."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    from pipeline.detector.model_file import load_checkpoint
    from pipeline.detector.settings import DetectorSettings
    from pipeline.drill import output
    from pipeline.drill.replay import Replay
    from pipeline.drill.search import DRILLED, drill
    from pipeline.identity.names import Names

    techniques = list(dict.fromkeys(map(str.strip, only.split(",")))) if only else DRILLED
    if unknown := [name for name in techniques if name not in DRILLED]:
        raise RarepathError(
            f"no technique is named {unknown[0]!r}; choose from {', '.join(DRILLED)}"
        )
    settings, rules = (
        DetectorSettings.load(home_net=home_net, budget=budget),
        allow_list_in(allow_list),
    )
    loaded = load_checkpoint(model).adjusted(settings) if model else None
    names = Names((loaded.model.settings if loaded else settings).home_net)
    names.apply(loaded.names if loaded else b"")
    with reading(
        files, format, loaded.model.sensor if loaded else None, columns, None, names
    ) as batches:
        records = _gathered(batches)

    notes = Console(stderr=True, markup=False, highlight=False)
    bar = (*Progress.get_default_columns()[:2], MofNCompleteColumn())
    with Progress(*bar, console=notes, transient=True, disable=not sys.stderr.isatty()) as progress:
        task = progress.add_task("Learning the network", total=None)
        replay = Replay(records, loaded or settings, rules)
        progress.update(task, description="Trying techniques", total=len(techniques))
        results = list(
            progress.track(drill(replay, techniques, seed), len(techniques), task_id=task)
        )

    results.sort(key=lambda result: techniques.index(result.technique))
    if sys.stdout.isatty():
        Console().print(output.table(results), "")
    else:
        sys.stdout.writelines(json.dumps(output.document(r, replay)) + "\n" for r in results)
    for line in output.summary(results, replay):
        notes.print(line, soft_wrap=True)


def _gathered(batches: Iterable["pl.DataFrame"]) -> "pl.DataFrame":
    import polars as pl

    from pipeline.records.kinds import kind_of_batch

    kept, count = [], 0
    for batch in batches:
        if not kind_of_batch(batch).has_hosts:
            raise RarepathError("a drill needs addresses and times, which KDD rows do not have")
        if (count := count + len(batch)) > MAX_RECORDS:
            raise RarepathError(
                f"a drill takes at most {MAX_RECORDS:,} records; "
                "train a model first, and give it with one later day of logs"
            )
        kept.append(batch)
    return pl.concat(kept)
