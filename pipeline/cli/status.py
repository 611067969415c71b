"""`rarepath status`"""

import json
from typing import Annotated, Any

import typer

from pipeline.cli.connecting import connected


def command(
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Show the phase, the lag, and what has been counted."""
    from pipeline.bus.kafka.connections import kafka_client
    from pipeline.bus.operations.status import status, warnings
    from pipeline.bus.redis.models import Models

    with connected() as store, kafka_client(store.settings) as admin:
        found = status(admin, store, Models(store, relations=False))
    if as_json:
        typer.echo(json.dumps(found | {"warnings": warnings(found)}))
        return
    for name, text in [*_rows(found), *(("warning", each) for each in warnings(found))]:
        typer.echo(f"{name:<12} {text}")


def _rows(found: dict[str, Any]) -> list[tuple[str, str]]:
    from pipeline.alerts.budget import against_budget
    from pipeline.words import visible

    def listed(counts: dict[str, int], *names: str) -> str:
        return ", ".join(f"{counts[name]:,} {name}" for name in names or counts)

    if model := found["model"]:
        notes = (", young" if model["young"] else "") + (", frozen" if found["frozen"] else "")
        about = "version {version}, for {sensor}, threshold {threshold:.2f}".format(**model) + notes
    else:
        about = "none yet: warm-up has {records:,} of {needed:,} records".format(**found["warm_up"])
    alerts = f"{found['alerts']:,}"
    if model:
        recent = found["alerts_last_day"]
        alerts += f"; {recent:,} in the last day, {against_budget(recent, model['budget'])}"
    waiting = {topic: count for topic, count in found["lag_by_topic"].items() if count}
    ages = found["last_record_age"].values()
    return [
        ("phase", found["phase"]),
        ("topic", found["input_topic"]),
        ("model", visible(about)),
        *(("note", caveat) for caveat in (model["caveats"] if model else ())),
        ("workers", listed(found["workers"])),
        ("lag", ", ".join(f"{count:,} on {topic}" for topic, count in waiting.items()) or "0"),
        (
            "records",
            listed(found, "read", "names", "skipped", "rejected", "warming", "scored", "flagged"),
        ),
        ("assembly", listed(found, "turned", "joined", "duplicates")),
        ("transitions", listed(found, "learned", "withheld")),
        ("alerts", alerts),
        ("last record", f"{min(ages):,.0f} s ago" if ages else "none yet"),
        *(
            ("sensor", f"{visible(name)}, {age:,.0f} s ago")
            for name, age in found["sensor_age"].items()
        ),
    ]
