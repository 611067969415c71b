"""`rarepath init`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pipeline.cli.summary import describe
from pipeline.errors import RarepathError
from pipeline.words import parse_time

if TYPE_CHECKING:
    from pipeline.bus.operations.namespace import Start


def command(
    model: Annotated[
        Path | None, typer.Option(help="A trained model. Without one, the first records train it.")
    ] = None,
    start: Annotated[
        str,
        typer.Option(
            metavar="earliest|latest|TIME",
            help="Where reading begins. TIME is like 2026-01-05T08:00, in UTC unless it has an "
            "offset.",
        ),
    ] = "earliest",
    input_topic: Annotated[
        str | None, typer.Option(help="Read this existing topic. Default: NAMESPACE.connections.")
    ] = None,
    partitions: Annotated[
        int | None, typer.Option(help="Of each topic but the input, for good. Default: 12.")
    ] = None,
    recover: Annotated[
        bool, typer.Option("--recover", help="Go on from an older copy of Redis.")
    ] = False,
) -> None:
    """Create the topics, and load a model into Redis. Safe to repeat."""
    from pipeline.bus.kafka.connections import kafka_client
    from pipeline.bus.operations.logs import start_log
    from pipeline.bus.operations.namespace import initialise
    from pipeline.bus.redis.connection import redis_client
    from pipeline.bus.redis.devices import replace_devices
    from pipeline.bus.redis.models import Models
    from pipeline.bus.settings import BusSettings
    from pipeline.detector.model_file import load_checkpoint
    from pipeline.identity.names import Names

    settings = BusSettings.load(input_topic=input_topic, partitions=partitions)
    start_log(settings.log_json)
    begin, checkpoint = _start(start), load_checkpoint(model) if model else None
    with redis_client(settings) as redis, kafka_client(settings) as admin:
        store = initialise(admin, redis, settings, begin, recover)
        models = Models(store)
        loaded = models.install(lambda live: None if live else checkpoint)
        if loaded and checkpoint:
            replace_devices(store, Names.loaded(checkpoint.names).devices)
        live = models.live()
    said = [f"namespace {settings.namespace} reads the topic {store.layout.input_topic}"]
    if partitions and partitions != (fixed := store.layout.partitions["states"]):
        said.append(f"it keeps its {fixed} partitions; another number takes a new namespace")
    if loaded:
        said += describe(loaded)
    elif live:
        hint = f"; `rarepath model load {model}` replaces it" if model else ""
        said.append(f"it keeps its model, version {live.version}{hint}")
    else:
        said.append("it has no model, so the workers will warm up on the first records")
    typer.echo("\n".join(said), err=True)


def _start(text: str) -> "Start":
    if text in ("earliest", "latest"):
        return "latest" if text == "latest" else "earliest"
    try:
        return parse_time(text)
    except ValueError:
        raise RarepathError(
            f"--start takes earliest, latest or a time like 2026-01-05T08:00, not {text!r}"
        ) from None
