"""The console as a web application: which address leads to which handler."""

from collections.abc import Callable

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import QueryParams
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from pipeline.errors import RarepathError
from pipeline.web import rendering
from pipeline.web.access import Access
from pipeline.web.changes import Changes
from pipeline.web.pages import Pages
from pipeline.web.sources import Sources

MAX_FORM_BYTES = 64 << 10

Handler = Callable[[Request, QueryParams], Response]


def application(sources: Sources, access: Access) -> Starlette:
    pages, changes = Pages(sources, access), Changes(sources, access)

    def route(method: str, path: str, handler: Handler) -> Route:
        """Handlers read files and wait for locks, so each runs in a thread."""

        async def endpoint(request: Request) -> Response:
            body = b""
            async for chunk in request.stream():
                if len(body := body + chunk) > MAX_FORM_BYTES:
                    return PlainTextResponse("The form is too large.\n", 413)
            given = QueryParams(body) if method == "POST" else request.query_params
            try:
                return await run_in_threadpool(handler, request, given)
            except (RarepathError, OSError) as error:
                return pages.refusal(str(error), given)

        return Route(path, endpoint, methods=[method])

    def file(name: str, text: str, kind: str) -> Route:
        return route("GET", f"/static/{name}", lambda *_: Response(text, media_type=kind))

    routes = [
        route("GET", "/", pages.queue),
        route("GET", "/alerts/{id}", pages.queue),
        route("GET", "/alerts/{id}/json", pages.document),
        route("GET", "/about", pages.about),
        route("GET", "/rules", pages.rules),
        route("GET", "/health", pages.health),
        route("GET", "/version", pages.version),
        route("POST", "/verdicts", changes.judge),
        route("POST", "/undo", changes.undo),
        route("POST", "/rules/add", changes.add_rule),
        route("POST", "/rules/remove", changes.remove_rule),
        file("style.css", rendering.style(), "text/css"),
        file("console.js", rendering.script("console.js"), "text/javascript"),
        file("icon.svg", rendering.static("icon.svg"), "image/svg+xml"),
    ]
    return Starlette(routes=routes, middleware=[Middleware(BaseHTTPMiddleware, access.guard)])
