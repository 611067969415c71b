"""`rarepath produce`"""

import typer

from pipeline.cli.connecting import connected
from pipeline.cli.options import HomeNet
from pipeline.cli.reading import Columns, Files, Format, reading


def command(
    files: Files, format: Format = None, columns: Columns = None, home_net: HomeNet = None
) -> None:
    """Send the records of files to the input topic, keyed by entity."""
    from pipeline.bus.kafka.public import produce
    from pipeline.bus.redis.devices import add_changes, stored_devices
    from pipeline.bus.redis.models import Models
    from pipeline.detector.settings import DetectorSettings
    from pipeline.identity.names import Names

    settings = DetectorSettings.load(home_net=home_net)
    with connected() as store:
        model = Models(store, relations=False).live()
        devices = stored_devices(store)
    if model:
        settings = model.settings.adjusted(settings)
    sensor, names = model.sensor if model else None, Names(settings.home_net, devices=devices)
    with reading(files, format, sensor, columns, names=names) as batches:
        sent = produce(store.settings, batches, settings.home_net)
    if devices.entries.changed:
        with connected() as store:
            add_changes(store, devices)
    typer.echo(f"sent {sent:,} records to {store.layout.input_topic}", err=True)
