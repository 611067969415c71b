"""`rarepath habits`"""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer

from pipeline.cli.connecting import connected
from pipeline.cli.triage_options import ModelFile, address
from pipeline.errors import RarepathError

if TYPE_CHECKING:
    from pipeline.detector.model.checkpoint import Checkpoint
    from pipeline.relations import Relations


class Known(NamedTuple):
    checkpoint: "Checkpoint"
    relations: "Relations"
    habits: list[dict[str, Any]]


def command(
    host: Annotated[str | None, typer.Argument(metavar="[ADDRESS]", help="Default: all.")] = None,
    peer: Annotated[str | None, typer.Option(help="Only those with this peer.")] = None,
    undo: Annotated[
        bool, typer.Option("--undo", help="Forget the host's habits, so that they are new again.")
    ] = False,
    model: ModelFile = None,
) -> None:
    """List what was flagged once and has since gone on unflagged, or make it new again."""
    from pipeline.alerts.terminal import print_listing
    from pipeline.words import counted, visible

    host, peer = host and address(host), peer and _peer(peer)
    if undo and not host:
        raise RarepathError("name the host whose habits to undo")
    habits = [row for row in known(model, host).habits if not peer or row["peer"] == peer]
    if not (undo and host):
        print_listing(habits, "no habits")
        return
    if not habits:
        raise RarepathError(visible(f"{host} has no habit{f' with {peer}' if peer else ''}"))
    if model:
        _undo_in_file(model, host, peer)
    else:
        from pipeline.bus.redis.undone_habits import request_undo

        with connected() as store:
            request_undo(store, host, peer)
    typer.echo(f"took back {counted(len(habits), 'habit')} of {host}", err=True)


def known(model: Path | None, host: str | None) -> Known:
    """What a model file, or else the live namespace, holds. The habits are the host's, or all."""
    from pipeline.detector.habits import latest_relations
    from pipeline.detector.model_file import load_checkpoint
    from pipeline.relations.habits import habits

    if model:
        checkpoint = load_checkpoint(model)
    else:
        from pipeline.bus.operations.triage import live_checkpoint

        with connected() as store:
            checkpoint = live_checkpoint(store)
    if not checkpoint.model.record_kind.has_hosts:
        raise RarepathError("this model is of KDD rows, which name no host")
    relations = latest_relations(checkpoint)
    return Known(checkpoint, relations, habits(relations, host))


def _undo_in_file(model: Path, host: str, peer: str | None) -> None:
    from pipeline.detector.habits import without_habits
    from pipeline.detector.model_file import load_checkpoint, locked, save_checkpoint

    with locked(model, partial(typer.echo, f"waiting for a run that saves to {model}", err=True)):
        save_checkpoint(without_habits(load_checkpoint(model), host, peer), model)


def _peer(text: str) -> str:
    try:
        return address(text)
    except RarepathError:  # a domain
        return text.strip().lower()
