"""`rarepath evaluate`."""

from collections.abc import Iterable
from enum import StrEnum
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pipeline.cli.alert_options import ReportFile
from pipeline.cli.options import Budget, Frozen, HomeNet, Hops
from pipeline.cli.reading import Files, Format, reading
from pipeline.errors import RarepathError

if TYPE_CHECKING:
    import polars as pl

    from pipeline.web.report import Table


class Study(StrEnum):
    PATHS = "paths"
    HSMM = "hsmm"


# For each study: the package of the `study` extra that it imports, and the one option it takes.
NEEDS = {
    Study.PATHS: ("matplotlib", "--out", "DIR, a folder for the figures"),
    Study.HSMM: ("sklearn", "--train", "KDDTrain+.txt, the records to learn from"),
}


def command(
    files: Files,
    train: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE",
            help="Records to learn from; repeat it for more. By default: the start of the files.",
        ),
    ] = None,
    frozen: Frozen = False,
    dirty: Annotated[
        bool, typer.Option("--dirty", help="Leave attacks in up to 2% of the training records.")
    ] = False,
    json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    report: ReportFile = None,
    study: Annotated[
        Study | None,
        typer.Option(
            help="Rerun a paper's experiments instead: paths draws Figures 3 to 8 from KDD'99, "
            "and hsmm compares the HSMM with five classifiers on NSL-KDD."
        ),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where --study paths puts its figures.")
    ] = None,
    format: Format = None,
    home_net: HomeNet = None,
    hops: Hops = None,
    budget: Budget = None,
) -> None:
    """Measure the detector on labelled records, or rerun a paper's experiments."""
    if study:
        options = {
            "--train": train, "--frozen": frozen, "--dirty": dirty, "--json": json,
            "--report": report, "--out": out, "--format": format, "--home-net": home_net,
            "--hops": hops is not None, "--budget": budget is not None,
        }  # fmt: skip
        _check_study(study, {name for name, value in options.items() if value})
        return _paths_study(files, out) if out else _hsmm_study(train or [], files)
    if out:
        raise RarepathError("--out is for the figures of --study paths")

    import orjson

    from pipeline.detector.settings import DetectorSettings
    from pipeline.study.evaluation import evaluate
    from pipeline.study.page import Page
    from pipeline.study.split import Split
    from pipeline.study.tables import tables
    from pipeline.web.report import check_replaceable

    settings = DetectorSettings.load(home_net=home_net, hops=hops, budget=budget)
    if report:
        check_replaceable(report)
    records = _read(files, format)
    past = _read(train, format, records["sensor"][0]) if train else None
    split = Split.of(records, past, dirty=dirty)
    page = Page() if report else None
    found = evaluate(
        split, settings, frozen=frozen, progress=_progress, watch=page.follow if page else None
    )
    if page and report:
        page.write(report, found)
    return typer.echo(orjson.dumps(found)) if json else _print(tables(found))


def _check_study(study: Study, given: set[str]) -> None:
    package, option, meaning = NEEDS[study]
    if find_spec(package) is None:
        raise RarepathError(
            f"--study {study} needs the `study` extra: in rarepath's source folder, "
            "run pip install '.[study]'"
        )
    if option not in given:
        raise RarepathError(f"--study {study} lacks an option: add {option} {meaning}")
    if others := sorted(given - {option}):
        raise RarepathError(f"--study {study} follows its paper; leave out {', '.join(others)}")


def _paths_study(files: list[Path], out: Path) -> None:
    from pipeline.study.path_search import draw, run_study, tables

    records = _read_kdd(files)
    out.mkdir(parents=True, exist_ok=True)
    found = run_study(records, _progress)
    _print(tables(found))
    _progress(f"wrote {', '.join(file.name for file in draw(found, out))} in {out}")


def _hsmm_study(train: list[Path], test: list[Path]) -> None:
    from pipeline.study.nsl_kdd import run_study, tables

    _print(tables(run_study(_read_kdd(train), _read_kdd(test), _progress)))


def _read(
    files: list[Path], format: str | None = None, sensor: str | None = None
) -> "pl.DataFrame":
    import polars as pl

    from pipeline.records.schema import without_lookups

    with reading(files, format, sensor) as batches:
        return without_lookups(pl.concat(batches))


def _read_kdd(files: list[Path]) -> "pl.DataFrame":
    from pipeline.records.schema import KDD

    records = _read(files)
    if records["sensor"][0] != KDD:
        raise RarepathError(f"this study needs KDD records, and {files[0]} holds flows")
    return records


def _progress(step: str) -> None:
    typer.echo(step, err=True)


def _print(parts: Iterable["Table | str"]) -> None:
    from rich.console import Console

    from pipeline.study.terminal import rendered

    Console(highlight=False).print(*rendered(parts), sep="\n")
