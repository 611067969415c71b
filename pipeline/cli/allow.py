"""`rarepath allow add|list|remove`"""

from datetime import UTC, datetime
from typing import Annotated

import typer

from pipeline.cli.alert_options import AllowListFile, allow_store
from pipeline.cli.triage_options import Author, author_or_login, time_from_now

command = typer.Typer(no_args_is_help=True, help="Keep known traffic out of alerts and learning.")


Values = list[str] | None


@command.command()
def add(
    reason: Annotated[str, typer.Option(help="Why this traffic is allowed.")],
    network: Annotated[Values, typer.Option(help="An address or a network, at either end.")] = None,
    source: Annotated[Values, typer.Option(help="The same, at the source.")] = None,
    destination: Annotated[Values, typer.Option(help="The same, at the destination.")] = None,
    host: Annotated[Values, typer.Option(help="A device's name or MAC, at any address.")] = None,
    zone: Annotated[Values, typer.Option(help="A zone of the settings, at either end.")] = None,
    domain: Annotated[
        Values, typer.Option(help="A server's name, which covers all names under it.")
    ] = None,
    port: Annotated[Values, typer.Option(help="The destination's: 443, or 8801-8810.")] = None,
    protocol: Annotated[Values, typer.Option(help="tcp, udp, icmp, ...")] = None,
    direction: Annotated[
        Values, typer.Option(help="inbound, outbound, internal, external or multicast.")
    ] = None,
    kind: Annotated[Values, typer.Option(help="Excuse only this kind, such as scan.")] = None,
    expires: Annotated[
        str | None,
        typer.Option(help="Such as 12h, 30d or 2031-06-01T18:00 (UTC unless it has an offset)."),
    ] = None,
    author: Author = None,
    allow_list: AllowListFile = None,
) -> None:
    """Allow the connections that meet all the conditions given, and print the rule's id.

    Repeat a condition, or separate its values with commas, and any of the values meets it.
    """
    from pipeline.alerts.triage.actions import add_rule

    fields = {
        "network": network,
        "source": source,
        "destination": destination,
        "host": host,
        "zone": zone,
        "domain": domain,
        "port": port,
        "protocol": protocol,
        "direction": direction,
        "kind": kind,
        "reason": reason,
        "expires": None if expires is None else time_from_now(expires, "--expires", ago=False),
    }
    with allow_store(allow_list) as store:
        typer.echo(add_rule(store, fields, author=author_or_login(author)).id)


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
            "author": rule.author,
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
    from pipeline.alerts.triage.actions import remove_rule

    with allow_store(allow_list) as store:
        remove_rule(store, id)
    typer.echo(f"removed {id}", err=True)
