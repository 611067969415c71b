"""`rarepath train`"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from pipeline.cli.options import Budget, Exclude, HomeNet, Hops, SelectedScore
from pipeline.cli.reading import Columns, Files, Format, reading
from pipeline.cli.summary import HomeCheck, describe


def command(
    files: Files,
    model: Annotated[Path, typer.Option(help="The model file to write.")],
    format: Format = None,
    columns: Columns = None,
    home_net: HomeNet = None,
    exclude: Exclude = None,
    hops: Hops = None,
    budget: Budget = None,
    score: SelectedScore = None,
) -> None:
    """Learn from past traffic. Rows labelled as attacks are left out."""
    import polars as pl
    from rich.console import Console

    from pipeline.detector.exclusion import excluded
    from pipeline.detector.model_file import check_replaceable, save_checkpoint
    from pipeline.detector.settings import DetectorSettings
    from pipeline.detector.tracking.entities import identify
    from pipeline.detector.training import train
    from pipeline.records import Names
    from pipeline.records.schema import BENIGN

    settings = DetectorSettings.load(
        home_net=home_net, exclude=exclude, hops=hops, budget=budget, score=score
    )
    check_replaceable(model)
    home, kept, attacks, left_out = HomeCheck(), [], 0, 0
    names = Names(settings.home_net)
    with reading(files, format, columns=columns, names=names) as batches:
        for batch in batches:
            home.count(identify(batch, settings.home_net))
            kept.append(batch.filter(pl.col("label").fill_null(BENIGN) == BENIGN))
            attacks += len(batch) - len(kept[-1])
            left_out += int(excluded(kept[-1], settings.exclude).sum())
    typer.echo(f"left out: {attacks:,} labelled as attacks, {left_out:,} excluded", err=True)
    with Console(stderr=True).status("Training"):
        checkpoint = train(pl.concat(kept), settings)
    save_checkpoint(replace(checkpoint, names=names.dump()), model)
    typer.echo("\n".join([*describe(checkpoint.model), *home.warnings()]), err=True)
