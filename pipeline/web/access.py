"""Who may use the console: every request passes these checks before it reaches a page."""

import secrets
from dataclasses import dataclass, field
from ipaddress import IPv4Network, IPv6Network, ip_address
from urllib.parse import unquote, urlsplit

from starlette.middleware.base import RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response

from pipeline.settings import LOOPBACK

AUTHOR_COOKIE = "rarepath-author"
COOKIE_SECONDS = 30 * 86_400
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
        "img-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",  # under no-referrer, a form would not name its origin
    "X-Content-Type-Options": "nosniff",
}


@dataclass(frozen=True)
class Access:
    url: str  # at which users open the console
    token: str = field(default_factory=secrets.token_urlsafe, repr=False)
    # Behind a proxy, the user whom it names takes the place of the token.
    proxy: IPv4Network | IPv6Network | None = None
    user_header: str = "X-Forwarded-User"

    async def guard(self, request: Request, proceed: RequestResponseEndpoint) -> Response:
        response = self._foreign(request) or self._stranger(request) or await proceed(request)
        response.headers.update(HEADERS)
        return response

    def user(self, request: Request) -> str | None:
        """Whom the proxy names. Without a proxy nobody is vouched for."""
        return request.headers.get(self.user_header, "").strip() if self.proxy else None

    def _foreign(self, request: Request) -> Response | None:
        """Refuse what another site makes a user's browser ask for."""
        public, host = urlsplit(self.url), request.headers.get("host", "").lower()
        # Any port will do, since a tunnel may change it. It is the name that DNS rebinding forges.
        name, colon, port = host.rpartition(":")
        name = (name if colon and port.isdigit() else host).removeprefix("[").removesuffix("]")
        if name not in (public.hostname, *LOOPBACK):
            return _refusal(421, "This console has another name. Give it this one with --url.")
        own = (f"{public.scheme}://{public.netloc}", f"{request.scope['scheme']}://{host}")
        origin = request.headers.get("origin")
        if origin not in own and (origin or request.method not in ("GET", "HEAD")):
            return _refusal(403, "This request did not come from one of the console's own pages.")
        return None

    def _stranger(self, request: Request) -> Response | None:
        """Refuse whoever has not signed in. A token in the address is exchanged for a cookie."""
        if self.proxy:
            relayed = request.client and ip_address(request.client.host) in self.proxy
            if relayed and self.user(request):
                return None
            return _refusal(403, "Open the console through its proxy, which must name the user.")
        # A browser sends a cookie to every port, so each console names its own.
        cookie = f"rarepath-{urlsplit(self.url).port or 'token'}"
        if self._is_token(request.query_params.get("token", "")):
            rest = request.url.remove_query_params("token")
            path = "/" + rest.path.lstrip("/\\")  # two slashes would name another site
            response = RedirectResponse(f"{path}?{rest.query}".removesuffix("?"), 303)
            secure = self.url.startswith("https:")
            response.set_cookie(cookie, self.token, COOKIE_SECONDS, secure=secure, httponly=True)
            return response
        bearer = request.headers.get("authorization", "").removeprefix("Bearer ")
        if self._is_token(request.cookies.get(cookie, "")) or self._is_token(bearer):
            return None
        return _refusal(403, "Open the address that `rarepath serve` printed, with its token.")

    def _is_token(self, given: str) -> bool:
        return secrets.compare_digest(given.encode(), self.token.encode())


def typed_name(request: Request) -> str:
    """The name under which this browser last made a change."""
    return unquote(request.cookies.get(AUTHOR_COOKIE, ""))


def _refusal(status: int, reason: str) -> Response:
    return PlainTextResponse(f"{reason}\n", status)
