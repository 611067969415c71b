"""Chat, mail, webhooks and syslog, through Apprise."""

import re
from typing import Any

import orjson
from apprise import Apprise, AppriseAsset, AppriseResult, NotifyFormat, NotifyType
from apprise.plugins.custom_json import NotifyJSON
from apprise.plugins.email import NotifyEmail
from apprise.plugins.jira import NotifyJira
from apprise.plugins.opsgenie import NotifyOpsgenie
from apprise.plugins.rsyslog import NotifyRSyslog

from pipeline.alerts.published import Revision
from pipeline.destinations.answers import NO_ANSWER, failures
from pipeline.destinations.destination import Refused, Unavailable
from pipeline.destinations.syslog import StandardSyslog
from pipeline.errors import RarepathError

TYPES = {"low": NotifyType.INFO, "medium": NotifyType.WARNING, "high": NotifyType.FAILURE}
ANSWER_SECONDS = 30.0
LONGEST_TITLE, LONGEST_SENTENCE = 120, 800  # characters: together they fit a syslog datagram
# All but plain words and punctuation; "_" around a word; and the ":" that begins an emoji's name.
MARKUP = re.compile(r"""[^\w ,.:;/()'"%=+?→-]|(?<![^\W_])_|_(?![^\W_])|(?<![\w:]):(?=[\w+-]+:)""")
LINK = re.compile(r"\.(?=[^\W\d_])|:(?=//)")


class Notifier:
    def __init__(self, url: str) -> None:
        asset = AppriseAsset(
            app_id="rarepath",
            app_desc="rarepath",
            image_url_mask="",
            image_url_logo="",
            http_redirects=False,  # a redirected POST becomes a GET, and seems to succeed
            service_timeout=0,  # Apprise must not give up on a notice that is still being sent.
        )
        self._service = _service(url, asset)
        self._apprise = Apprise(self._service, asset)
        self.title = str(self._service.service_name)
        self._notice: tuple[str, int] | None = None  # the alert and version that were last tried
        self._recipients = _Recipients(self._service)

    def tell(self, revision: Revision) -> list[str]:
        """Send a notice, and return which recipients refused what others took.

        After Unavailable, give the same revision again. Those who have it will not get it twice.
        """
        notice = revision.id, revision.version
        self._recipients.begin(again=notice == self._notice)
        self._notice = notice
        with failures() as failed, self._notify(revision) as result:
            if result:
                return []
        if passing := next((each for each in failed if not each.final), None):
            raise Unavailable(passing.status, passing.response)
        if not failed:
            raise Unavailable(NO_ANSWER)
        if not (self._recipients.reached or any(each.partial for each in failed)):
            raise Refused(failed[0].status)
        return [f"{each.status} for {each.recipient}" for each in failed]

    def _notify(self, revision: Revision) -> AppriseResult:
        alert = revision.heading
        on, since = alert.host and f" on {alert.host}", alert.start and f", since {alert.start}"
        title = inert(f"{alert.level} {alert.kind}{on or ''}", LONGEST_TITLE)
        reference = inert(f"Alert {alert.id}{since or ''}.", LONGEST_TITLE)
        if isinstance(self._service, NotifyJSON):  # a program listens, and can use all fields
            self._service.payload_extras["alert"] = orjson.loads(revision.json)
        return self._apprise.notify(
            f"{inert(alert.message, LONGEST_SENTENCE)} {reference}",
            f"rarepath: {title}",
            TYPES[alert.level],
            NotifyFormat.TEXT,
        )


class _Recipients:
    """Who has a notice. A plugin asks before it sends to a recipient, and marks it afterwards."""

    def __init__(self, service: Any) -> None:
        self.reached: set[tuple[int, str]] = set()  # by the piece, if a long notice is split
        self._piece = 0
        service.is_delivered, service.mark_delivered = self._has_it, self._mark

    def begin(self, *, again: bool) -> None:
        self._piece = 0
        if not again:
            self.reached.clear()

    def _has_it(self, recipient: object, per_message: bool = False) -> bool:
        # Before each piece, Apprise asks about the piece as a whole, with a bare object as the key.
        self._piece += type(recipient) is object
        return (0 if per_message else self._piece, repr(recipient)) in self.reached

    def _mark(self, recipient: object, per_message: bool = False) -> None:
        self.reached.add((0 if per_message else self._piece, repr(recipient)))


def _service(url: str, asset: AppriseAsset) -> Any:
    service: Any = Apprise.instantiate(url, asset)
    if service is None:
        raise RarepathError(
            "it is neither opensearch:// nor elasticsearch://, and Apprise cannot use it. "
            "A webhook is jsons://HOST/PATH, and syslog is rsyslog://HOST:PORT"
        )
    if isinstance(service, NotifyRSyslog):
        service.__class__ = StandardSyslog
    # By default these take a low alert for a note on an earlier one, and with none send nothing.
    if isinstance(service, NotifyOpsgenie | NotifyJira) and ":info=" not in url:
        service.mapping[NotifyType.INFO] = service.mapping[NotifyType.WARNING]
    # Apprise waits 4 s, and a slower service would get the same notice again and again.
    if not re.search("[?&]rto=", url):
        service.socket_read_timeout = ANSWER_SECONDS
    if isinstance(service, NotifyEmail) and not re.search("[?&]cto=", url):
        service.socket_connect_timeout = ANSWER_SECONDS  # which for mail covers each answer too
    return service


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
