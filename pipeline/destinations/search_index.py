"""OpenSearch or Elasticsearch: one document for each alert, at its latest revision."""

import re
import ssl
from collections.abc import Sequence
from contextlib import suppress
from http import HTTPStatus
from typing import Any
from urllib.parse import SplitResult, parse_qsl, unquote_to_bytes, urlsplit

import orjson
import requests
from requests.auth import HTTPBasicAuth

from pipeline.alerts.published import Revision
from pipeline.destinations.destination import Unavailable
from pipeline.destinations.index_template import DEFAULT_INDEX, index_template
from pipeline.errors import RarepathError
from pipeline.settings import LOOPBACK
from pipeline.words import visible

PRODUCTS = {"opensearch": "OpenSearch", "elasticsearch": "Elasticsearch"}
OPTIONS = ("api_key", "ca", "template")
DEFAULT_PORT = 9200
TIMEOUT = (5, 70)  # seconds to connect, and to answer: a server waits up to 60 for a shard
LONGEST_REASON = 300  # characters
# Faults of the document itself. Status 400 is no guide: a closed index also answers with it.
REFUSAL = re.compile(
    r"(mapper|mapper_parsing|document_parsing|strict_dynamic_mapping)_exception"
    r"|illegal_argument_exception: .*(mapper|mapping|immense term|Limit of total fields)"
)


class SearchIndex:
    def __init__(self, url: str, allow_plaintext_credentials: bool) -> None:
        parts = _split(url)
        product, _, transport = parts.scheme.partition("+")
        prefix, _, index = parts.path.rstrip("/").rpartition("/")
        options = dict(parse_qsl(parts.query.replace("+", "%2B")))  # Base64 has "+"
        self._index = index or DEFAULT_INDEX
        if not re.fullmatch(r"[a-z0-9][a-z0-9._-]{0,199}", self._index):
            raise RarepathError("an index's name takes small letters, digits and . _ -")
        if options.keys() - OPTIONS:
            raise RarepathError(f"its options can only be {', '.join(OPTIONS)} and min_level")
        exposed = transport == "http" and parts.hostname not in LOOPBACK
        if exposed and (parts.password or "api_key" in options) and not allow_plaintext_credentials:
            raise RarepathError(
                f"its credentials would cross in plain text: use {product}://, or set "
                "allow_plaintext_credentials"
            )
        address = parts.netloc.rpartition("@")[2] + ("" if parts.port else f":{DEFAULT_PORT}")
        self.title = f"{PRODUCTS[product]} at {address}{prefix}/{self._index}"
        self._base = f"{transport or 'https'}://{address}{prefix}"
        self._authorities = _readable(options["ca"]) if "ca" in options else True
        self._needs_template = options.get("template") != "no"
        self._session = requests.Session()
        if parts.password:
            login = unquote_to_bytes(parts.username or ""), unquote_to_bytes(parts.password)
            self._session.auth = HTTPBasicAuth(*login)
        if key := options.get("api_key"):
            if not re.fullmatch(r"[\w+/=-]+", key, re.ASCII):
                raise RarepathError("api_key takes the key's encoded form, in Base64")
            self._session.headers["Authorization"] = f"ApiKey {key}"

    def send(self, revisions: Sequence[Revision]) -> dict[int, str]:
        """Return why any were refused for good, by their place. Unavailable means retry all."""
        # Every time, or a server that was rebuilt meanwhile would guess the types of the fields.
        if self._needs_template:
            self._ensure_template()
        return self._write(revisions)

    def _ensure_template(self) -> None:
        """A template of the index's name is left alone: its owner may have added to it."""
        path = f"/_index_template/{self._index}"
        answer = self._request("GET", path)
        if answer.status_code == HTTPStatus.NOT_FOUND:
            answer = self._request("PUT", path, orjson.dumps(index_template(self._index)))
        if answer.status_code != HTTPStatus.OK:
            forbidden = answer.status_code == HTTPStatus.FORBIDDEN
            hint = "; allow it, or install the template and add ?template=no" if forbidden else ""
            raise Unavailable(f"the index template got {_failure(answer)}{hint}", answer)

    def _write(self, revisions: Sequence[Revision]) -> dict[int, str]:
        body = b"".join(b"%b\n%b\n" % (_action(each), each.json) for each in revisions)
        answer = self._request("POST", f"/{self._index}/_bulk", body, "application/x-ndjson")
        if answer.status_code == HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
            if not (half := len(revisions) // 2):
                return {0: "it is too large"}
            first, second = self._write(revisions[:half]), self._write(revisions[half:])
            return first | {half + place: reason for place, reason in second.items()}
        if answer.status_code != HTTPStatus.OK:
            raise Unavailable(_failure(answer), answer)
        try:
            items = zip(revisions, orjson.loads(answer.content)["items"], strict=True)
            errors = [_error(item["index"]) for _, item in items]
        except (KeyError, TypeError, ValueError):
            raise Unavailable("its answer is not that of a bulk API") from None
        for error in errors:
            if error and not REFUSAL.match(error):
                raise Unavailable(error)
        return {place: error for place, error in enumerate(errors) if error}

    def _request(
        self, method: str, path: str, body: bytes | None = None, kind: str = "application/json"
    ) -> requests.Response:
        try:
            return self._session.request(
                method,
                self._base + path,
                data=body,
                headers={"Content-Type": kind},
                timeout=TIMEOUT,
                verify=self._authorities,
                allow_redirects=False,
            )
        except requests.exceptions.SSLError:
            raise Unavailable(
                "TLS failed: name a private authority with ?ca=FILE, or add +http to the scheme "
                "if the server has no TLS"
            ) from None
        except OSError as error:
            raise Unavailable(f"no answer ({type(error).__name__})") from None


def _split(url: str) -> SplitResult:
    with suppress(ValueError):  # its text may quote the password
        parts = urlsplit(url)
        # A raw "/", "?" or "#" in a password would pass its start off as the address.
        stray = "@" in parts.path + parts.query + parts.fragment
        known = parts.scheme.partition("+")[2] in ("", "http", "https")
        if known and parts.hostname and parts.port != 0 and not stray:
            return parts
    raise RarepathError("write opensearch://USER:PASSWORD@HOST:PORT/INDEX; escape the password")


def _readable(authorities: str) -> str:
    try:
        ssl.create_default_context(cafile=authorities)
    except OSError as error:
        raise RarepathError(f"cannot read its ca, which must be a PEM file: {error}") from None
    return authorities


def _action(revision: Revision) -> bytes:
    """The server keeps the document with the highest version, whatever order they come in."""
    place = {"_id": revision.id, "version": revision.version, "version_type": "external"}
    return orjson.dumps({"index": place})


def _error(item: dict[str, Any]) -> str | None:
    """A conflict is no error: the index already has this revision, or a later one."""
    if "error" not in item or item["status"] == HTTPStatus.CONFLICT:
        return None
    return _described(item["error"])


def _failure(answer: requests.Response) -> str:
    status = f"HTTP {answer.status_code}"
    with suppress(AttributeError, KeyError, TypeError, ValueError):
        if answer.status_code != HTTPStatus.UNAUTHORIZED:  # whose reason may quote credentials
            return f"{status}, {_described(orjson.loads(answer.content)['error'])}"
    return status


def _described(error: dict[str, Any]) -> str:
    return visible(f"{error['type']}: {error.get('reason')}"[:LONGEST_REASON])
