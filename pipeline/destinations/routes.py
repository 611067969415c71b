"""From the URLs of `--to` to destinations, each with a lasting name and its lowest level."""

import hashlib
import re
from dataclasses import dataclass

from pipeline.alerts.severity import LEVELS
from pipeline.destinations.notifier import Notifier
from pipeline.destinations.search_index import PRODUCTS, SearchIndex
from pipeline.destinations.settings import ForwardSettings
from pipeline.errors import RarepathError

NAMED_URL = re.compile(
    r"(?:(?P<name>[\w-]{1,32})=)?(?P<url>(?P<scheme>[a-z0-9]{1,20})(\+[a-z]+)?://\S*)",
    re.ASCII | re.IGNORECASE,
)
LEVEL_OPTION = re.compile(r"(?<=[?&])min_level=([^&]*)&?")
PASSWORD = re.compile(r"(?<=://)([^/:@]*):[^/]*(?=@)|(?<=[?&])pass(word)?=[^&]*")


@dataclass(frozen=True)
class Route:
    name: str  # What the destination has been sent is stored under this name.
    destination: Notifier | SearchIndex
    lowest_rank: int

    def __str__(self) -> str:
        return f"{self.name} ({self.destination.title})"


def routes(settings: ForwardSettings) -> list[Route]:
    found: dict[str, Route] = {}
    for number, url in enumerate(settings.to, 1):
        try:
            route = _route(url.get_secret_value().strip(), settings)
            if found.setdefault(route.name, route) is not route:
                raise RarepathError(f"{route} is given twice; if they differ, write NAME=URL")
        except RarepathError as error:  # the URL itself is a secret
            raise RarepathError(f"cannot use destination number {number}: {error}") from None
    return list(found.values())


def _route(text: str, settings: ForwardSettings) -> Route:
    if not (parts := NAMED_URL.fullmatch(text)):
        raise RarepathError("write one URL without spaces, or NAME=URL")
    url, scheme, level = parts["url"], parts["scheme"].lower(), str(settings.min_level)
    if option := LEVEL_OPTION.search(url):
        url, level = LEVEL_OPTION.sub("", url).rstrip("?&"), option[1]
    if level not in LEVELS:
        raise RarepathError(f"min_level is one of {', '.join(LEVELS)}")
    destination: Notifier | SearchIndex
    if scheme in PRODUCTS:
        destination = SearchIndex(url, settings.allow_plaintext_credentials)
        identity = destination.title
    else:
        # A new password keeps the name, and the name gives no way to test guesses of a password.
        destination, identity = Notifier(url), PASSWORD.sub(r"\1", url)
    name = parts["name"] or f"{scheme}-{hashlib.sha256(identity.encode()).hexdigest()[:8]}"
    return Route(name, destination, LEVELS.index(level))
