"""`rarepath allow add|list|remove`"""

from datetime import UTC, datetime
from typing import Annotated

import typer

from pipeline.cli.alert_options import AllowListFile, allow_store, remove_entry
from pipeline.cli.triage_options import time_from_now
from pipeline.errors import RarepathError

command = typer.Typer(no_args_is_help=True, help="Keep known traffic out of alerts and learning.")


@command.command()
def add(
    reason: Annotated[str, typer.Option(help="Why this traffic is allowed.")],
    network: Annotated[
        str | None, typer.Option(help="An address or a network, at either end.")
    ] = None,
    source: Annotated[str | None, typer.Option(help="The same, at the source.")] = None,
    destination: Annotated[str | None, typer.Option(help="The same, at the destination.")] = None,
    domain: Annotated[
        str | None, typer.Option(help="A server's name, which covers all names under it.")
    ] = None,
    port: Annotated[int | None, typer.Option(help="The destination's port.")] = None,
    protocol: Annotated[str | None, typer.Option(help="tcp, udp, icmp, ...")] = None,
    direction: Annotated[
        str | None, typer.Option(help="inbound, outbound, internal, external or multicast.")
    ] = None,
    expires: Annotated[
        str | None,
        typer.Option(help="Such as 12h, 30d or 2031-06-01T18:00 (UTC unless it has an offset)."),
    ] = None,
    allow_list: AllowListFile = None,
) -> None:
    """Allow the connections that meet all the conditions given, and print the rule's id."""
    from pydantic import ValidationError

    from pipeline.alerts.allow_list import Rule, faults

    try:
        rule = Rule.model_validate(
            {
                "network": network,
                "source": source,
                "destination": destination,
                "domain": domain,
                "port": port,
                "protocol": protocol,
                "direction": direction,
                "reason": reason,
                "expires": None
                if expires is None
                else time_from_now(expires, "--expires", ago=False),
            }
        )
    except ValidationError as error:
        raise RarepathError(f"wrong rule, {faults(error)}") from None
    with allow_store(allow_list) as store:
        store.change(lambda before: before.adding(rule))
    typer.echo(rule.id)


@command.command("list")
def list_rules(allow_list: AllowListFile = None) -> None:
    """List the rules, with the number of records that each has allowed."""
    from pipeline.alerts.terminal import print_listing
    from pipeline.words import iso_minute

    with allow_store(allow_list) as store:
        rules, hits, now = store.load().rules, store.hits(), datetime.now(UTC)
    rows = [
        {
            "id": rule.id,
            "allows": str(rule),
            "reason": rule.reason,
            "expires": rule.expires and iso_minute(rule.expires.timestamp()),
            "expired": bool(rule.expires and rule.expires <= now),
            "hits": hits.get(rule.id, 0),
        }
        for rule in rules
    ]
    print_listing(rows, "no rules")


@command.command()
def remove(
    id: Annotated[str, typer.Argument(help="As `allow list` shows it.")],
    allow_list: AllowListFile = None,
) -> None:
    """Remove a rule."""
    remove_entry(allow_list, id, "rule")
