"""What can be changed through the console: verdicts and rules, as on the command line."""

import re
from typing import Any
from urllib.parse import quote, urlencode

from starlette.datastructures import QueryParams
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from pipeline.alerts.feedback import WEAKEST_FIRST
from pipeline.alerts.triage import actions
from pipeline.errors import RarepathError
from pipeline.web import rule_form
from pipeline.web.access import AUTHOR_COOKIE, COOKIE_SECONDS, Access, typed_name
from pipeline.web.filters import Filters
from pipeline.web.rendering import ConsoleLinks
from pipeline.web.sources import Sources


class Changes:
    """Each handler gets the request and the fields of its form."""

    def __init__(self, sources: Sources, access: Access) -> None:
        self._sources, self._access = sources, access

    def judge(self, request: Request, given: QueryParams) -> Response:
        state = self._sources.state()
        verdict = next((each for each in WEAKEST_FIRST if each == given.get("verdict")), None)
        leads = state.named(given.getlist("id"))
        if not (verdict and leads):
            raise RarepathError("choose an alert and a verdict")
        if "stages" in given:
            ids = {stage.id for lead in leads for stage in lead.stages} - state.verdicts.keys()
            leads += [lead for lead in state.leads if lead.id in ids]
        with self._sources.store() as store:
            standing = actions.give_verdicts(
                store,
                [lead.alert for lead in leads],
                verdict,
                author=self._author(request, given),
                note=given.get("note", "").strip(),
                wide="wide" in given and verdict == "benign",
            )
        if stronger := [each for each in standing if each.verdict != verdict]:
            first = stronger[0]
            raise RarepathError(
                f"{first.author or 'somebody'} has marked the alert {first.id} as {first.verdict}, "
                "and the stronger verdict stays. Yours is kept in the alert's history, and holds "
                "for any selected alert that had no stronger one"
            )
        judged = [lead.id for lead in leads]
        following = (id for id in given.get("next", "").split() if id not in judged)
        path = next(map(ConsoleLinks().lead, following), "/")
        return _remembering_name(_back_to(path, given, judged=judged), given)

    def undo(self, request: Request, given: QueryParams) -> Response:
        """Each id comes with the length of its history, so that no newer verdict is taken back."""
        pairs = (re.fullmatch(r"([\w-]+) ([0-9]{1,9})", each) for each in given.getlist("id"))
        seen = {pair[1]: int(pair[2]) for pair in pairs if pair}
        author = self._author(request, given)
        with self._sources.store() as store:
            actions.undo_verdicts(store, list(seen), author=author, seen=seen)
        return _back_to(next(map(ConsoleLinks().lead, seen), "/"), given)

    def add_rule(self, request: Request, given: QueryParams) -> Response:
        fields = rule_form.parsed(rule_form.filled(given))
        with self._sources.store() as store:
            actions.add_rule(store, fields, author=self._author(request, given))
        return _remembering_name(RedirectResponse("/rules", 303), given)

    def remove_rule(self, request: Request, given: QueryParams) -> Response:
        """The form then holds the rule, so saving that undoes the removal."""
        with self._sources.store() as store:
            rules = {rule.id: rule for rule in store.load().rules}
            actions.remove_rule(store, id := given.get("id", ""))
        return RedirectResponse(f"/rules?removed=1&{urlencode(rule_form.of(rules[id]))}", 303)

    def _author(self, request: Request, given: QueryParams) -> str:
        typed = given.get("author", "").strip() or typed_name(request)
        return self._access.user(request) or typed or "a user of the console"


def _remembering_name(response: Response, given: QueryParams) -> Response:
    if author := given.get("author", "").strip():
        response.set_cookie(AUTHOR_COOKIE, quote(author[:100]), COOKIE_SECONDS, httponly=True)
    return response


def _back_to(path: str, given: QueryParams, **more: Any) -> Response:
    """Redirect to a path, with the filters of the page that the form was on."""
    back = QueryParams(given.get("back", "").removeprefix("?"))
    return RedirectResponse(path + Filters.of(back).query(page=back.get("page"), **more), 303)
