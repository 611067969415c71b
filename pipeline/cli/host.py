"""`rarepath host`"""

import json
from ipaddress import ip_network
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pipeline.cli.alert_options import AllowListFile
from pipeline.cli.connecting import connected
from pipeline.cli.habits import known
from pipeline.cli.history import HistoryFolder, Since, Until, folder_of
from pipeline.cli.search import period_of
from pipeline.cli.triage_options import ModelFile, address, sent_revisions, verdicts
from pipeline.errors import RarepathError
from pipeline.words import visible

if TYPE_CHECKING:
    from pipeline.history.pages import HostPage
    from pipeline.history.terms import Period


def command(
    host: Annotated[str, typer.Argument(help="An address, a DHCP name or a MAC address.")],
    peer: Annotated[
        str | None, typer.Option(help="Show only this peer, and why it did or did not alert.")
    ] = None,
    history: HistoryFolder = None,
    model: ModelFile = None,
    alerts: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="JSON lines from detect. Default: those of the history, the model or the topic.",
        ),
    ] = None,
    allow_list: AllowListFile = None,
    since: Since = None,
    until: Until = None,
    as_json: Annotated[bool, typer.Option("--json", help="All of it, as one object.")] = False,
) -> None:
    """Show a host's role, addresses, timeline and peers, its alerts and its weaker findings."""
    from pipeline.alerts.published import Revision
    from pipeline.alerts.triage.latest import LatestRevisions
    from pipeline.alerts.triage.selection import Selection
    from pipeline.history.host_terminal import print_peer, print_profile
    from pipeline.history.profile import Profile, Row
    from pipeline.history.terms import name_of

    folder = folder_of(history, model)
    if (peer or since or until) and not folder:
        raise RarepathError(
            "--peer, --since and --until need a history: give --history DIR, or the --model that "
            "`detect --save` wrote. `train` keeps no history"
        )
    page = _page(folder, host, period_of(since, until)) if folder else None
    if folder and not (page or model):
        raise RarepathError(visible(f"the history knows nothing of {host}"))
    id, latest, name = _identity(host, page, model)

    sent = LatestRevisions(map(Revision.of, page.alerts if page else ()))
    habits: list[Row] = []
    relations = None
    if model or not folder:
        checkpoint, remembered, habits = known(model, id)
        relations = None if page and (since or until) else remembered.table
        if model and checkpoint.position and not (since or until):
            sent.add(LatestRevisions.load(checkpoint.position.sent))
        if not checkpoint.model.knows_relations:
            typer.echo("warning: the model is still learning who talks to whom", err=True)
    if alerts or not (model or folder):
        sent = LatestRevisions(sent_revisions([alerts] if alerts else []))
    given = verdicts(allow_list, live=not (model or folder))
    of_page = {alert["rarepath"]["alert_id"] for alert in page.alerts} if page else set()
    at_address = {
        a["rarepath"]["alert_id"] for a in Selection(ip_network(latest)).chosen(sent, given)
    }
    own = list(Selection().chosen((r for r in sent if r.id in of_page | at_address), given))

    profile = Profile.of(id, latest, name, page, relations, own)
    if not (profile.is_known or habits or own):
        raise RarepathError(f"the model knows nothing of {id}, and no alert names it")
    if peer:
        profile, own = profile.with_peer(name_of(peer), own)
    if as_json:
        typer.echo(json.dumps(profile.as_plain_data() | {"habits": habits, "alerts": own}))
    elif peer:
        print_peer(profile, own)
    else:
        print_profile(profile, habits, own)


def _identity(
    host: str, page: "HostPage | None", model: Path | None
) -> tuple[str, str, str | None]:
    """The device's id, its latest address and its name."""
    from pipeline.detector.model_file import load_checkpoint
    from pipeline.identity.names import Names

    if page:
        return page.id, [page.id, *page.addresses["address"]][-1], page.name
    if model:
        device = Names.loaded(load_checkpoint(model).names).devices.find(host)
    else:
        from pipeline.bus.redis.devices import stored_devices

        with connected() as store:
            device = stored_devices(store).find(host)
    if device:
        return device.id, device.addresses[-1], device.name
    return address(host), address(host), None


def _page(folder: Path, host: str, period: "Period") -> "HostPage | None":
    from pipeline.history.pages import device_called, host_page
    from pipeline.history.reader import opened

    with opened(folder) as history:
        for loss in history.losses:
            typer.echo(f"history: {loss}", err=True)
        return host_page(history, device_called(history, host, period) or host, period)
