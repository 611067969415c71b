"""`rarepath evaluate`."""

from enum import StrEnum
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from pipeline.cli.reading import Files, reading
from pipeline.errors import RarepathError


class Study(StrEnum):
    HSMM = "hsmm"


def command(
    files: Files,
    study: Annotated[
        Study, typer.Option(help="hsmm compares the HSMM with five classifiers on NSL-KDD.")
    ],
    train: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="Labelled records to learn from. May be repeated."),
    ] = None,
) -> None:
    """Rerun a paper's experiment on labelled records."""
    if find_spec("sklearn") is None:
        raise RarepathError(
            f"--study {study} needs the `study` extra: in rarepath's source folder, "
            "run pip install '.[study]'"
        )
    if not train:
        raise RarepathError(
            f"--study {study} needs records to learn from: add --train KDDTrain+.txt"
        )
    _hsmm_study(train, files)


def _hsmm_study(train: list[Path], test: list[Path]) -> None:
    import polars as pl
    from rich.console import Console

    from pipeline.records.schema import KDD
    from pipeline.study.nsl_kdd import run_study, tables

    def records(files: list[Path]) -> pl.DataFrame:
        with reading(files) as batches:
            frame = pl.concat(batches)
        if (sensor := frame["sensor"][0]) != KDD:
            raise RarepathError(f"--study hsmm needs KDD records, and {files[0]} holds {sensor}'s")
        return frame

    found = run_study(
        records(train), records(test), lambda step: typer.echo(f"fitting: {step}", err=True)
    )
    Console(highlight=False).print(*tables(found), sep="\n")
