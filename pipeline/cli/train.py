"""`rarepath train`"""

from collections import Counter
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from pipeline.ahead import ahead
from pipeline.bus.operations.process import tune_heaps
from pipeline.cli.alert_options import AllowListFile, allow_list_in
from pipeline.cli.options import Budget, Exclude, HomeNet, Hops, SelectedScore
from pipeline.cli.reading import Columns, Files, Format, reading
from pipeline.cli.summary import HomeCheck, overview

SHOWN_LEADS = 10


def command(
    context: typer.Context,
    files: Files,
    model: Annotated[Path, typer.Option(help="The model file to write.")],
    format: Format = None,
    columns: Columns = None,
    home_net: HomeNet = None,
    exclude: Exclude = None,
    allow_list: AllowListFile = None,
    hops: Hops = None,
    budget: Budget = None,
    score: SelectedScore = None,
) -> None:
    """Learn from past traffic, and show the leads in it. Rows labelled as attacks are left out."""
    tune_heaps()
    import polars as pl
    from rich.console import Console

    from pipeline.detector.exclusion import excluded
    from pipeline.detector.learning.spooling import spooled
    from pipeline.detector.model.checkpoint import Position, Round
    from pipeline.detector.model_file import check_replaceable, save_checkpoint
    from pipeline.detector.settings import DetectorSettings
    from pipeline.detector.training import train_on
    from pipeline.hunt.search import documents
    from pipeline.hunt.terminal import print_leads
    from pipeline.identity.names import Names
    from pipeline.records.bookmarks import Bookmarks, SavedBookmarks
    from pipeline.records.files import is_live
    from pipeline.records.schema import BENIGN

    settings = DetectorSettings.load(
        home_net=home_net, exclude=exclude, hops=hops, budget=budget, score=score
    )
    check_replaceable(model)
    rules, names = allow_list_in(allow_list), Names(settings.home_net)
    console, home, left_out = Console(stderr=True), HomeCheck(), Counter[str]()
    # So that `detect --save` on the same logs goes on with what was not learned.
    bookmarks = Bookmarks(SavedBookmarks(), patient=False)

    def wanted(batch: pl.DataFrame) -> pl.DataFrame:
        benign = batch.filter(pl.col("label").fill_null(BENIGN) == BENIGN)
        kept = benign.filter(~excluded(benign, settings.exclude))
        left_out.update(attacks=len(batch) - len(benign), excluded=len(benign) - len(kept))
        return bookmarks.take(kept)

    with reading(bookmarks.with_rotated(files), format, None, columns, bookmarks, names) as batches:
        kept = (wanted(batch) for batch in batches)
        with closing(kept if is_live(files) else ahead(kept)) as taken:
            records = context.with_resource(spooled(taken, settings.home_net))
    if left_out.total():
        attacks, others = left_out["attacks"], left_out["excluded"]
        typer.echo(f"left out: {attacks:,} labelled as attacks, {others:,} excluded", err=True)
    with console.status("Training"):
        checkpoint, found = train_on(records, settings, rules.counting(Counter()))
    if left_out.total():
        names.progress.forget()
    position = Position(b"", Round(), read=bookmarks.saved(all_taken=not left_out.total()))
    save_checkpoint(replace(checkpoint, position=position, names=names.dump()), model)
    typer.echo("\n".join(overview(checkpoint.model)), err=True)
    if not checkpoint.model.record_kind.has_hosts:
        return

    for batch in records.batches([*home.COLUMNS]):
        home.count(batch)
    if leads := documents(found, SHOWN_LEADS, max(checkpoint.model.age, 1)):
        typer.echo(
            "leads in the training logs; if one is an attack, train again with --exclude:", err=True
        )
        print_leads(leads, console)
    for warning in home.warnings():
        typer.echo(warning, err=True)
