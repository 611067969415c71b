"""Services that are slow, that refuse, or that take a notice for only some of its recipients."""

import json
import re
import socket
import time
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from types import SimpleNamespace

import pytest
from apprise import URLBase
from apprise.plugins import jira, opsgenie, pushover, telegram

from pipeline.alerts.published import Revision
from pipeline.destinations import delivery
from pipeline.destinations.delivery import Delivery
from pipeline.destinations.destination import Unavailable
from pipeline.destinations.history import RecentHistory
from pipeline.destinations.routes import routes
from pipeline.destinations.settings import ForwardSettings
from tests.bus.rig import eventually
from tests.destinations.listeners import mail_server, posted, revision, syslog_server, web_server

MAIL = "mailto://{}?from=a@example.org&to=good@example.org"
PUSHOVER, TELEGRAM = "pover://user@token", "tgram://123456789:abcdefg_hijklmnop/"


@pytest.fixture
def server(monkeypatch):
    """It also stands in for the services whose address is built into their plugin."""
    with web_server() as server:
        url = f"http://{server.address}/"
        monkeypatch.setattr(pushover.NotifyPushover, "notify_url", url)
        monkeypatch.setattr(telegram.NotifyTelegram, "notify_url", url)
        for regions in (opsgenie.OPSGENIE_API_LOOKUP, jira.JIRA_API_LOOKUP):
            for region in regions:
                monkeypatch.setitem(regions, region, url)
        yield server


@pytest.fixture(autouse=True)
def unthrottled(monkeypatch):
    monkeypatch.setattr(URLBase, "throttle", lambda *_, **__: None)


def delivery_to(url):
    return Delivery(routes(ForwardSettings(to=[url]))[0], RecentHistory())


def notices(ids):
    return [Revision.of(revision(id)) for id in ids]


def alerts_in(texts):
    return [re.search(r"Alert (\w+),", str(text))[1] for text in texts]


def test_a_webhook_that_is_slower_than_apprise_expects_gets_each_notice_once(server, monkeypatch):
    monkeypatch.setattr(URLBase, "socket_read_timeout", 0.05)
    server.answer = lambda request: time.sleep(0.2) or (200, {})
    delivery_to(f"json://{server.address}").deliver(notices("ab"))
    assert posted(server) == [("a", 1), ("b", 1)]


@pytest.mark.parametrize("field", [",", "&cc=", "&bcc="])
def test_a_refused_mail_address_is_named_and_the_other_gets_each_notice_once(field, caplog):
    with mail_server({"bad@example.org": 550}) as mail:
        made = delivery_to(f"{MAIL.format(mail.address)}{field}bad@example.org")
        made.deliver(notices("abc"))
    assert alerts_in(each.get_body().get_content() for each in mail.got) == list("abc")
    assert made.counts == {"delivered": 3, "refused": 3}
    assert "SMTP 550 for bad@example.org" in caplog.text


def test_a_mailbox_that_is_busy_is_waited_for_and_the_other_hears_nothing_twice():
    with mail_server(codes := {"busy@example.org": 450}) as mail:
        made = delivery_to(f"{MAIL.format(mail.address)},busy@example.org")
        for _ in range(2):
            with pytest.raises(Unavailable, match="SMTP 450"):
                made.deliver(notices("a"))
        codes.clear()
        made.deliver(notices("a"))
    assert [each["To"] for each in mail.got] == ["good@example.org", "busy@example.org"]


def test_a_chat_that_is_gone_does_not_hold_up_the_other(server, caplog):
    server.answer = lambda request: (400 if b"2222" in request.body else 200, {"ok": True})
    delivery_to(f"{TELEGRAM}1111/2222").deliver(notices("ab"))
    assert alerts_in(each.body for each in server.got) == list("ab")
    assert "HTTP 400 for one recipient" in caplog.text


@pytest.mark.parametrize("url", [PUSHOVER, f"{TELEGRAM}1111"])
@pytest.mark.parametrize("ids", ["a", "abcd"])
def test_refusals_in_a_row_are_an_outage_that_loses_nothing(server, url, ids):
    made, server.answer = delivery_to(url), lambda request: (400, {})
    for _ in range(3):
        with pytest.raises(Unavailable, match="HTTP 400"):
            made.deliver(notices(ids))
    server.answer = lambda request: (200, {"ok": True})
    made.deliver(notices(ids))
    assert made.counts == {"delivered": len(ids), "refused": 0}


def test_many_bad_notices_in_a_row_do_not_block_a_good_one_for_ever(server):
    server.answer = lambda request: (400 if b"Alert bad" in request.body else 200, {})
    made = delivery_to(f"json://{server.address}")
    queue = notices([*(f"bad{number}" for number in range(12)), "good"])
    for _ in range(20):
        try:
            made.deliver(batch := queue[: made.batch])
            queue = queue[len(batch) :]
        except Unavailable:
            continue
    assert posted(server) == [("good", 1)]
    assert not queue and made.counts == {"delivered": 1, "refused": 12}


@pytest.mark.parametrize("scheme", ["opsgenie", "jira"])
def test_a_low_alert_opens_a_ticket(server, scheme):
    server.answer = lambda request: (200, {"requestId": "1"})
    delivery_to(f"{scheme}://key").deliver(notices("a"))
    assert [json.loads(each.body)["message"] for each in server.got] == [
        "rarepath: low scan on 10.0.0.7"
    ]


@pytest.mark.parametrize("scheme", ["json", "opensearch+http"])
@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_is_honoured(server, scheme, as_date, monkeypatch):
    clock, asked = SimpleNamespace(now=0), []
    monkeypatch.setattr(delivery, "time", SimpleNamespace(monotonic=lambda: clock.now))
    date = format_datetime(datetime.now(UTC) + timedelta(seconds=600), usegmt=True)
    header = "Retry-After", date if as_date else "600"
    server.answer = lambda request: asked.append(clock.now) or (429, {}, header)
    made = delivery_to(f"{scheme}://{server.address}")
    while len(asked) < 2:
        with pytest.raises(Unavailable, match="HTTP 429"):
            made.deliver(notices("a"))
        clock.now += made.pause()
    assert 540 < asked[1] <= 630


def test_syslog_lines_follow_rfc_5424():
    with syslog_server() as syslog:
        delivery_to(f"rsyslog://{syslog.address}/local0").deliver(notices("a"))
        eventually(lambda: syslog.got)
    start, sent, host, program, process, *empty, message = syslog.got[0].split(" ", 7)
    assert (start, host, program, empty) == ("<134>1", socket.gethostname(), "rarepath", ["-", "-"])
    assert datetime.fromisoformat(sent).tzinfo and process.isdecimal()
    assert message.startswith("rarepath: low scan on 10.0.0.7: ")
