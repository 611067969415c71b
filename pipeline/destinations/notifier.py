"""Chat, mail, webhooks and syslog, through Apprise."""

import re
from collections.abc import Sequence

import orjson
from apprise import Apprise, AppriseAsset, NotifyFormat, NotifyType
from apprise.plugins.custom_json import NotifyJSON

from pipeline.alerts.published import Revision
from pipeline.destinations.destination import Unavailable
from pipeline.errors import RarepathError

TYPES = {"low": NotifyType.INFO, "medium": NotifyType.WARNING, "high": NotifyType.FAILURE}
TIMEOUT = 20  # seconds for one message
LONGEST_TITLE, LONGEST_SENTENCE = 120, 800  # characters: together they fit a syslog datagram
# These statuses fault the message. Any other, such as a revoked token's, would befall every one.
REFUSALS = ("400", "413", "422")
# All but plain words and punctuation; "_" around a word; and the ":" that begins an emoji's name.
MARKUP = re.compile(r"""[^\w ,.:;/()'"%=+?→-]|(?<![^\W_])_|_(?![^\W_])|(?<![\w:]):(?=[\w+-]+:)""")
LINK = re.compile(r"\.(?=[^\W\d_])|:(?=//)")


class Notifier:
    for_people = True

    def __init__(self, url: str) -> None:
        asset = AppriseAsset(
            app_id="rarepath",
            app_desc="rarepath",
            image_url_mask="",
            image_url_logo="",
            http_redirects=False,  # a redirected POST becomes a GET, and seems to succeed
        )
        if (service := Apprise.instantiate(url, asset)) is None:
            raise RarepathError(
                "it is neither opensearch:// nor elasticsearch://, and Apprise cannot use it. "
                "A webhook is jsons://HOST/PATH, and syslog is rsyslog://HOST:PORT"
            )
        self._service, self._apprise = service, Apprise(service, asset)
        self.title = str(service.service_name)

    def send(self, revisions: Sequence[Revision]) -> dict[int, str]:
        (revision,) = revisions
        alert = revision.heading
        on, since = alert.host and f" on {alert.host}", alert.start and f", since {alert.start}"
        title = inert(f"{alert.level} {alert.kind}{on or ''}", LONGEST_TITLE)
        reference = inert(f"Alert {alert.id}{since or ''}.", LONGEST_TITLE)
        if isinstance(self._service, NotifyJSON):  # a program listens, and can use all fields
            self._service.payload_extras["alert"] = orjson.loads(revision.json)
        with self._apprise.notify(
            f"{inert(alert.message, LONGEST_SENTENCE)} {reference}",
            f"rarepath: {title}",
            TYPES[alert.level],
            NotifyFormat.TEXT,
            timeout=TIMEOUT,
        ) as result:
            if result:
                return {}
            # Apprise tells the status in its log alone, whose other words may hold a secret.
            logged = " ".join(entry.message for entry in result.logs())
        if not (status := re.search(r"\berror=([1-5]\d\d)\b", logged)):
            raise Unavailable("no answer, or a failed login")
        if status[1] not in REFUSALS:
            raise Unavailable(f"HTTP {status[1]}")
        return {0: f"HTTP {status[1]}"}


def inert(text: str, longest: int) -> str:
    """One line that no service takes for a mention, markup or a link.

    Apprise's escaping is not enough, since several chats read markup in what it calls plain text.
    A link matters too: the chat's server would fetch a preview from the suspect host.
    """
    spelled = MARKUP.sub(lambda found: _percent(found[0]), text[: longest + 1])
    defanged = LINK.sub(r"[\g<0>]", spelled)
    return defanged if len(defanged) <= longest else f"{defanged[: longest - 3]}..."


def _percent(character: str) -> str:
    return "".join(f"%{byte:02X}" for byte in character.encode())
