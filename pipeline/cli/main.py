"""The `rarepath` command. Verbs import the numerical code only when they run."""

import gc
import io
import os
import sys
from importlib import import_module
from typing import Annotated

import typer

from pipeline.cli.reading import failing_on_unread_files
from pipeline.cli.repeats import StrictGroup
from pipeline.errors import RarepathError

VERBS = {
    "On files": ("demo", "hunt", "train", "detect", "drill", "read", "simulate"),
    "On Kafka": ("init", "run", "produce", "forward", "history", "status", "model"),
    "Triage and investigation": (
        "serve",
        "alerts",
        "search",
        "host",
        "indicators",
        "feedback",
        "allow",
        "habits",
    ),
    "Research": ("paths", "evaluate"),
}

app = typer.Typer(
    cls=StrictGroup, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"rarepath {version('rarepath')}")
        raise typer.Exit


@app.callback()
def rarepath(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Find compromised hosts in Zeek, Suricata or flow logs, and see why each one stands out.

    Begin with `rarepath demo`, or with `rarepath hunt FOLDER` on your own logs.
    """
    context.with_resource(failing_on_unread_files())


for panel, verbs in VERBS.items():
    for verb in verbs:
        command = import_module(f"pipeline.cli.{verb}").command
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=verb, cls=StrictGroup, rich_help_panel=panel)
        else:
            app.command(verb, rich_help_panel=panel)(command)


def main() -> None:
    # The matrices are small, and BLAS threads that wait for work slow everything else down.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports and batches make many objects and few cycles, which the collector would scan often.
    gc.set_threshold(50_000)
    if isinstance(sys.stdout, io.TextIOWrapper):  # JSON is UTF-8, whatever the locale
        sys.stdout.reconfigure(encoding="utf-8", errors=sys.stdout.errors)
    try:
        app()
    except (RarepathError, OSError) as error:
        sys.exit(f"rarepath: {error}")
    except MemoryError:
        sys.exit("rarepath: out of memory; docs/internals/performance.md says what each verb needs")
    finally:
        gc.freeze()  # Collecting would take half a second as Python exits.
