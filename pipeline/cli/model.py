"""`rarepath model`"""

import json
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pipeline.cli.connecting import connected
from pipeline.cli.summary import describe
from pipeline.errors import RarepathError
from pipeline.words import parse_time

if TYPE_CHECKING:
    from pipeline.bus.redis.catalogue import Catalogue, Snapshot
    from pipeline.bus.redis.models import Models

command = typer.Typer(no_args_is_help=True, help="Inspect, save, load or roll back the live model.")


@command.command()
def info(
    model: Annotated[Path | None, typer.Option(help="A model file, not the live model.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Describe the model, what its training found, and the snapshots."""
    from pipeline.detector.model_file import load_model

    snapshots: list[Snapshot] = []
    if model:
        shown = load_model(model)
    else:
        from pipeline.bus.redis.models import Models

        with connected() as store:
            models = Models(store)
            snapshots, shown = _catalogue(models).snapshots, models.checkpoint().model
    if not as_json:
        size = f"{len(shown.contexts)} states and {len(shown.counts):,} edges"
        lines = [f"version {shown.version}, with {size}", *describe(shown)]
        if snapshots:
            lines.append("snapshots:")
        for each in snapshots:
            why = "the day's first" if each.daily else "replaced by a load or a rollback"
            lines.append(f"  version {each.version}, of {_time(each)}, {why}")
        typer.echo("\n".join(lines))
        return
    facts = {
        "version": shown.version,
        "sensor": shown.sensor,
        "states": len(shown.contexts),
        "edges": len(shown.counts),
        "days": shown.age / 86_400,
        "young": bool(shown.young),
        "threshold": shown.threshold,
        "settings": shown.settings.model_dump(),
        "findings": [asdict(lead) for lead in shown.leads],
        "snapshots": [asdict(each) | {"published": _time(each)} for each in snapshots],
    }
    typer.echo(json.dumps(facts))


@command.command()
def save(file: Annotated[Path, typer.Argument(help="The model file to write.")]) -> None:
    """Write the live model to a file."""
    from dataclasses import replace

    from pipeline.bus.redis.devices import stored_devices
    from pipeline.bus.redis.models import Models
    from pipeline.detector.model_file import check_replaceable, save_checkpoint
    from pipeline.identity.names import Names

    check_replaceable(file)
    with connected() as store:
        models = Models(store)
        _catalogue(models)
        checkpoint = models.checkpoint()
        names = Names.loaded(checkpoint.names)
        names.devices.entries.buckets |= stored_devices(store).entries.buckets
    save_checkpoint(replace(checkpoint, names=names.dump()), file)
    typer.echo(f"saved version {checkpoint.model.version} to {file}", err=True)


@command.command()
def load(file: Annotated[Path, typer.Argument(help="From `train` or `model save`.")]) -> None:
    """Make a file the live model. The one that it replaces is kept as a snapshot."""
    from pipeline.bus.redis.devices import replace_devices
    from pipeline.bus.redis.models import Models
    from pipeline.detector.model_file import load_checkpoint
    from pipeline.identity.names import Names

    checkpoint = load_checkpoint(file)
    with connected() as store:
        model = Models(store).load(checkpoint)
        replace_devices(store, Names.loaded(checkpoint.names).devices)
    typer.echo(
        "\n".join([f"{file} is live as version {model.version}", *describe(model)]), err=True
    )


@command.command()
def rollback(
    to: Annotated[
        str | None,
        typer.Argument(
            metavar="[VERSION|TIME]",
            help="A snapshot's version, or a time like 2026-01-05T08:00 for the last snapshot "
            "before it. By default: undo the last load, or else the last half day or more.",
        ),
    ] = None,
) -> None:
    """Make a snapshot the live model, as a new version."""
    from pipeline.bus.redis.models import Models

    with connected() as store:
        models = Models(store)
        snapshot = _chosen(_catalogue(models), to)
        model = models.load(models.snapshot(snapshot.version))
    said = f"version {snapshot.version}, of {_time(snapshot)}, is live as version {model.version}"
    typer.echo(said, err=True)


def _catalogue(models: "Models") -> "Catalogue":
    if catalogue := models.catalogue():
        return catalogue
    raise RarepathError(
        "there is no live model yet: wait for warm-up to end, or run `rarepath model load FILE`"
    )


def _chosen(catalogue: "Catalogue", to: str | None) -> "Snapshot":
    if to is None:
        fitting = [snapshot] if (snapshot := catalogue.last_trusted()) else []
    elif to.isdecimal():
        fitting = [each for each in catalogue.snapshots if each.version == int(to)]
    else:
        try:
            until = parse_time(to).timestamp()
        except ValueError:
            raise RarepathError(
                f"{to!r} is no version, and no time like 2026-01-05T08:00"
            ) from None
        fitting = [each for each in catalogue.snapshots if each.published <= until]
    if not fitting:
        raise RarepathError("there is no such snapshot: `rarepath model info` lists them")
    return fitting[-1]


def _time(snapshot: "Snapshot") -> str:
    return f"{datetime.fromtimestamp(snapshot.published, UTC):%Y-%m-%dT%H:%M:%SZ}"
