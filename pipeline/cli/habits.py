"""`rarepath habits`"""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from pipeline.cli.connecting import connected
from pipeline.cli.triage_options import ModelFile, address
from pipeline.errors import RarepathError

if TYPE_CHECKING:
    from pipeline.alerts.triage.hosts import Row
    from pipeline.detector.model.checkpoint import Checkpoint
    from pipeline.relations import Relations

ANY_PEER = "any"


class Known(NamedTuple):
    checkpoint: "Checkpoint"
    relations: "Relations"
    habits: list["Row"]


def command(
    host: Annotated[str | None, typer.Argument(metavar="[ADDRESS]", help="Default: all.")] = None,
    peer: Annotated[str | None, typer.Option(help="Only those with this peer.")] = None,
    undo: Annotated[
        bool, typer.Option("--undo", help="Take the host's habits back, so that they alert again.")
    ] = False,
    model: ModelFile = None,
) -> None:
    """List what has stopped alerting because a host kept doing it, or undo that."""
    from pipeline.alerts.terminal import print_listing
    from pipeline.words import counted, visible

    host, peer = host and address(host), peer and _peer(peer)
    if undo and not host:
        raise RarepathError("name the host whose habits to undo")
    habits = [
        row for row in known(model, host).habits if not peer or row["peer"] in (peer, ANY_PEER)
    ]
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
    from pipeline.alerts.triage.hosts import habits
    from pipeline.detector.habits import latest_relations, port_habits
    from pipeline.detector.model_file import load_checkpoint

    if model:
        checkpoint = load_checkpoint(model)
        tracked = [checkpoint.position.entities] if checkpoint.position else []
    else:
        from pipeline.bus.operations.triage import live_checkpoint, tracked_state

        with connected() as store:
            checkpoint, tracked = live_checkpoint(store), tracked_state(store, host) if host else []
    if not checkpoint.model.record_kind.has_hosts:
        raise RarepathError("this model is of KDD rows, which name no host")
    relations = latest_relations(checkpoint)
    rows = habits(relations, host)
    for inbound, port in port_habits(checkpoint.model, host, tracked) if host else ():
        ends = {"host": host, "peer": ANY_PEER, "port": port}
        direction = "inbound" if inbound else "outbound or internal"
        rows.append(ends | {"direction": direction, "state": "excused by 0.1", "last_seen": None})
    return Known(checkpoint, relations, rows)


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
