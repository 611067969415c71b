"""The console's pages. Each handler gets the request and the fields of its address."""

import re
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import jinja2
import orjson
from pydantic import ValidationError
from starlette.datastructures import QueryParams
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response

from pipeline.alerts.allow_list import AllowList, faults
from pipeline.alerts.feedback import Feedback
from pipeline.alerts.rules import Rule
from pipeline.alerts.triage.coverage import covering_rules
from pipeline.errors import RarepathError
from pipeline.history.pages import host_page, peer_page
from pipeline.history.reader import Snapshot, opened
from pipeline.web import rendering, rule_form
from pipeline.web.access import Access, typed_name
from pipeline.web.filters import Filters, as_address
from pipeline.web.health import daily_alerts
from pipeline.web.leads import MALFORMED, Lead, neighbours
from pipeline.web.profiles import Profile, holders, host_profile, peer_profile
from pipeline.web.rendering import ConsoleLinks
from pipeline.web.sources import Sources, State
from pipeline.words import moment

QUEUE_ROWS, TABLE_ROWS = 100, 200  # on one page


@dataclass(frozen=True)
class Page:
    """One page of the queue."""

    rows: Sequence[Lead]
    number: int
    last: int

    @classmethod
    def of(cls, leads: Sequence[Lead], number: int) -> "Page":
        last = max(1, -(-len(leads) // QUEUE_ROWS))
        number = min(number, last)
        return cls(leads[(number - 1) * QUEUE_ROWS : number * QUEUE_ROWS], number, last)

    def after(self, lead: Lead) -> list[str]:
        """The ids of the rows that follow it, one of which opens after a verdict."""
        ids = [row.id for row in self.rows]
        return ids[ids.index(lead.id) + 1 :] if lead.id in ids else []


class Pages:
    def __init__(self, sources: Sources, access: Access) -> None:
        self._sources, self._access = sources, access
        self._templates = rendering.templates(ConsoleLinks(), sources.device_name)

    def queue(self, request: Request, given: QueryParams) -> Response:
        state, filters = self._sources.state(), Filters.of(given)
        chosen = filters.choose(state.leads, state.verdicts)
        page = Page.of(chosen.leads, _number(given, "page") or 1)
        wanted = request.path_params.get("id")
        lead = state.by_id.get(wanted) if wanted else next(iter(page.rows), None)
        judged = [id for id in given.getlist("judged") if id in state.allow_list.verdicts]
        return self._page(
            request,
            "queue.html",
            state,
            404 if wanted and not lead else 200,
            filters=filters,
            chosen=chosen,
            page=page,
            wanted=wanted,
            opened=lead,
            evidence=lead and self._evidence(lead, state),
            excuses=lead and _excuses(lead),
            judged=judged,
        )

    def document(self, request: Request, given: QueryParams) -> Response:
        (lead,) = self._sources.state().named([request.path_params["id"]])
        text = orjson.dumps(lead.alert, option=orjson.OPT_INDENT_2)
        return Response(text, media_type="application/json")

    def about(self, request: Request, given: QueryParams) -> Response:
        state, name = self._sources.state(), given.get("name", "").strip()
        at, leads = _number(given, "at"), [lead for lead in state.leads if name in lead.names]
        profile, notes = Profile(name, leads, is_host=name in state.of_hosts), []
        if self._sources.history:
            with opened(self._sources.history) as history:
                notes = history.losses
                profile = _profile(history, name, at, state)
        pages = {each.key: _number(given, each.key) or 1 for each in profile.sections}
        return self._page(
            request,
            "about.html",
            state,
            profile=profile,
            notes=notes,
            pages=pages,
            at=at,
            rows=TABLE_ROWS,
        )

    def health(self, request: Request, given: QueryParams) -> Response:
        state = self._sources.state()
        daily = daily_alerts(state.leads, self._sources.health)
        return self._page(request, "health.html", state, daily=daily, now=time.time())

    def rules(self, request: Request, given: QueryParams) -> Response:
        state, rule, fault, silenced = self._sources.state(), None, None, []
        fields = rule_form.filled(given)
        if "from" in given:
            fields = rule_form.suggested(*state.named([given["from"]]))
        elif fields:
            try:
                rule = Rule.model_validate(rule_form.parsed(fields))
            except ValidationError as error:
                fault = faults(error)
            except RarepathError as error:
                fault = str(error)
        if rule:
            covering = covering_rules(
                AllowList(rules=(rule,)), [each.alert for each in state.leads]
            )
            silenced = [lead for lead, ids in zip(state.leads, covering, strict=True) if ids]
        malicious = sum(state.verdicts.get(lead.id) == "malicious" for lead in silenced)
        with self._sources.store() as store:
            hits = store.hits()
        return self._page(
            request,
            "rules.html",
            state,
            fields=fields,
            form=rule_form.FIELDS,
            hits=hits,
            rule=rule,
            fault=fault,
            silenced=silenced,
            malicious=malicious,
            removed="removed" in given,
        )

    def version(self, request: Request, given: QueryParams) -> Response:
        return PlainTextResponse(self._version(self._sources.state()))

    def refusal(self, reason: str, given: QueryParams) -> Response:
        page = self._templates.get_template("refusal.html")
        return HTMLResponse(page.render(reason=reason, note=given.get("note")), 400)

    def _page(
        self, request: Request, name: str, state: State, status: int = 200, **shown: Any
    ) -> Response:
        html = self._templates.get_template(name).render(
            sources=self._sources,
            state=state,
            version=self._version(state),
            proxied=bool(self._access.proxy),
            author=typed_name(request),
            **shown,
        )
        return HTMLResponse(html, status)

    def _version(self, state: State) -> str:
        """Changes whenever an open page is out of date."""
        notices = (*self._sources.problems.copy().values(), len(self._sources.health.warnings))
        return f"{state.version}{hash(notices)}"

    def _evidence(self, lead: Lead, state: State) -> str:
        """It is drawn apart, so that one malformed alert cannot take the queue with it."""
        views: Any = self._templates.get_template("lead.html").module
        try:
            return views.view(lead, neighbours(lead, state.of_hosts))  # type: ignore[no-any-return]
        except (*MALFORMED, jinja2.UndefinedError):
            return f"{lead.message} (This alert is not as rarepath wrote it. See its JSON.)"


def _excuses(lead: Lead) -> list[str]:
    """What a benign verdict would excuse and, where that is more, what a wide one would."""
    try:
        both = [str(Feedback.on(lead.alert, moment(0), wide=wide)) for wide in (False, True)]
    except (*MALFORMED, RarepathError):
        return []
    return list(dict.fromkeys(both))


def _profile(history: Snapshot, name: str, at: int | None, state: State) -> Profile:
    devices = holders(history.devices(), name, at)
    if not devices:
        peer = peer_page(history, name)
        # A host that has only ever been a server is no known device.
        if not (as_address(name) and "internal" in peer.found.connections["direction"]):
            leads = [lead for lead in state.leads if peer.peer in lead.words]
            return peer_profile(peer, leads, history.span)
    page = host_page(history, devices[0]["device"] if devices else name)
    assert page, "the history has traffic of it"
    ids = {alert["rarepath"]["alert_id"] for alert in page.alerts}
    # The history may lack the latest alerts, which can be matched only by the address.
    ids |= {lead.id for lead in state.of_hosts.get(name, ()) if len(devices) <= 1}
    leads = [lead for lead in state.leads if lead.id in ids]
    return replace(host_profile(name, page, leads, history.span), other_holders=devices[1:])


def _number(given: QueryParams, field: str) -> int | None:
    text = given.get(field, "")
    return int(text) if re.fullmatch("[1-9][0-9]{0,11}", text) else None
