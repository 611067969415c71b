"""Delivery to mocks on loopback. tests/bus has Kafka, and a real OpenSearch."""

import base64
import json
import logging
import random
import re
import string
import time

import pytest
from markdown_it import MarkdownIt

from pipeline.alerts.published import Revision
from pipeline.cli.sending import sending
from pipeline.destinations import background, delivery
from pipeline.destinations.delivery import Delivery, back_off
from pipeline.destinations.destination import Unavailable
from pipeline.destinations.history import RecentHistory
from pipeline.destinations.index_template import index_template
from pipeline.destinations.notifier import inert
from pipeline.destinations.routes import routes
from pipeline.destinations.settings import ForwardSettings
from pipeline.errors import RarepathError
from tests.destinations.listeners import (
    mail_server,
    posted,
    revision,
    syslog_server,
    web_server,
    with_tls,
)

SECRET = "s3cretT0ken"
HOSTILE = (
    "@all <!here> <b>x</b> *y* _z_ `w` [a](http://evil.example) :fire: #ops\r\nBcc: \x1b\u202e"
)


@pytest.fixture
def server():
    with web_server() as server:
        yield server


def route(url, **settings):
    (only,) = routes(ForwardSettings(to=[url], **settings))
    return only


def deliver(url, *alerts, **settings):
    made = Delivery(route(url, **settings), RecentHistory())
    made.deliver([Revision.of(alert) for alert in alerts])
    return made.counts


def bulk(item=lambda action, alert: {"status": 201}):
    """An index that has its template, and answers for each document with `item`."""

    def answer(request):
        lines = [json.loads(line) for line in request.body.splitlines()]
        pairs = zip(lines[::2], lines[1::2], strict=True)
        return 200, {"items": [{"index": item(action["index"], alert)} for action, alert in pairs]}

    return answer


def indexed(server):
    lines = (line for request in server.got for line in request.body.splitlines()[1::2])
    return [(a["alert_id"], a["revision"]) for a in (json.loads(x)["rarepath"] for x in lines)]


LIFE = [
    revision("a", 1, "open", "low"),
    revision("a", 2, "update", "low"),
    revision("a", 3, "update", "medium"),
    revision("a", 1, "open", "low"),  # repeated by a worker that was paused
    revision("a", 3, "update", "medium"),
    revision("a", 4, "update", "low"),
    revision("a", 5, "close", "medium"),
    revision("a", 6, "update", "medium"),  # a late record reopens it
    revision("a", 7, "close", "high"),
    revision("b", 4, "update", "low"),  # its opening has left the topic
    revision("a", 1, "open", "medium", at=99),  # forgotten, and opened anew
]


@pytest.mark.parametrize(
    ("level", "expected"),
    [
        ("low", [("a", 1), ("a", 3), ("a", 7), ("b", 4), ("a", 1)]),
        ("medium", [("a", 3), ("a", 7), ("a", 1)]),
        ("high", [("a", 7)]),
    ],
)
@pytest.mark.parametrize("batch", [1, len(LIFE)])
def test_people_get_openings_and_rises(server, level, expected, batch):
    made = Delivery(route(f"json://{server.address}/?min_level={level}"), RecentHistory())
    for start in range(0, len(LIFE), batch):
        made.deliver([Revision.of(alert) for alert in LIFE[start : start + batch]])
    assert posted(server) == expected


def test_an_index_follows_an_alert_that_falls_below_the_level(server):
    server.answer = bulk()
    made = Delivery(route(f"opensearch+http://{server.address}", min_level="high"), RecentHistory())
    for number, level in enumerate(["low", "high", "low"], 1):
        made.deliver([Revision.of(revision("a", number, "update", level))])
    assert indexed(server) == [("a", 2), ("a", 3)]


def test_versions_rise_also_within_a_millisecond_and_when_numbers_start_again():
    order = [revision("a", 1, at=0), revision("a", 2, at=0), revision("a", 1, at=0.001)]
    first, second, third = (Revision.of(alert).version for alert in order)
    assert first < second < third


@pytest.mark.parametrize(
    "message",
    [
        None,
        b"\xff",
        b"[]",
        b'{"rarepath": 1}',
        json.dumps(revision("x" * 600)).encode(),
        json.dumps(revision("a", level="dire")).encode(),
        json.dumps(revision("a", at=1e11)).encode(),
    ],
)
def test_what_is_no_alert_is_refused(message):
    with pytest.raises(ValueError):
        Revision.parse(message)


def test_a_document_on_several_lines_cannot_add_actions_to_a_bulk_request():
    assert b"\n" not in Revision.parse(json.dumps(revision("a"), indent=1).encode()).json


def test_any_text_stays_text_in_markdown():
    rng, render = random.Random(1), MarkdownIt("commonmark").enable("strikethrough").render
    pieces = [*string.punctuation, *"ab1 \n\t\u202e", "http://", ".com", "**", "__", "~~", "]("]
    for _ in range(1000):
        text = inert("10.0.0.7 " + "".join(rng.choices(pieces, k=12)), 100)
        assert re.findall("<.*?>", render(text)) == ["<p>", "</p>"], text
        assert text.isprintable() and len(text) <= 100
        assert not re.search(r"[@#<>]|://|\.[a-z]", text), text


def test_plain_sentences_are_kept():
    plain = "2001:db8::1 probed 25 ports (mostly tcp/22) in 5.1 h: a dns_tunnel, 1,485 times."
    assert inert(plain, 100) == plain


def test_text_stays_text_in_chat_mail_and_syslog(server):
    alert = revision("a", level="high", message=HOSTILE)
    expected = "%40all %3C%21here%3E %3Cb%3Ex%3C/b%3E %2Ay%2A %5Fz%5F %60w%60 "
    expected += "%5Ba%5D(http[:]//evil[.]example) %3Afire: %23ops%0D%0ABcc: %1B%E2%80%AE Alert a,"
    with syslog_server() as syslog, mail_server() as mail:
        deliver(f"mmost://{server.address}/{SECRET}", alert)
        deliver(f"mailto://{mail.address}?from=a@example.org&to=b@example.org", alert)
        deliver(f"rsyslog://{syslog.address}", alert)
        while not syslog.got:
            time.sleep(0.01)
    assert expected in json.loads(server.got[0].body)["text"]
    assert expected in syslog.got[0]
    assert mail.got[0]["Subject"] == "rarepath: high scan on 10.0.0.7"
    assert expected in mail.got[0].get_body(["plain"]).get_content()


@pytest.mark.parametrize("status", [301, 401, 403, 404, 429, 500, 503])
@pytest.mark.parametrize("scheme", ["json", "opensearch+http"])
def test_a_destination_that_takes_nothing_is_waited_for(server, scheme, status, caplog):
    caplog.set_level(logging.INFO)
    server.answer = lambda request: (200 if request.path == "/moved" else status, {})
    with pytest.raises(Unavailable, match=f"HTTP {status}") as raised:
        deliver(f"{scheme}://user:{SECRET}@{server.address}/alerts", revision("a"))
    assert SECRET not in str(raised.value) + caplog.text


def test_a_retry_tells_people_nothing_twice(server):
    statuses = iter([200, 503, 200])
    server.answer = lambda request: (next(statuses), {})
    made = Delivery(route(f"json://{server.address}"), RecentHistory())
    revisions = [Revision.of(revision(id)) for id in "ab"]
    with pytest.raises(Unavailable):
        made.deliver(revisions)
    made.deliver(revisions)
    assert posted(server) == [("a", 1), ("b", 1)]


def test_waits_double_up_to_a_bound():
    waits = [wait for wait, _ in zip(back_off(), range(20), strict=False)]
    assert waits[0] <= 0.5 and 2 <= waits[3] <= 4
    assert all(15 <= wait <= 30 for wait in waits[6:])


def test_a_refused_message_is_reported_and_passed(server, caplog):
    server.answer = lambda request: (400 if b"Alert bad" in request.body else 200, {})
    counts = deliver(f"json://{server.address}/{SECRET}", revision("bad"), revision("good"))
    assert counts == {"delivered": 1, "refused": 1}
    assert posted(server) == [("good", 1)]
    assert "refused revision 1 of alert bad: HTTP 400" in caplog.text
    assert SECRET not in caplog.text


def test_only_a_fault_of_the_document_is_a_refusal(server):
    errors = {
        "old": (409, "version_conflict_engine_exception"),
        "bad": (400, "document_parsing_exception"),
        "closed": (400, "index_closed_exception"),
        "busy": (429, "rejected_execution_exception"),
        "alias": (400, "illegal_argument_exception"),
    }

    def item(action, _):
        status, kind = errors[action["_id"]]
        return {"status": status, "error": {"type": kind, "reason": "no write index is defined"}}

    server.answer, url = bulk(item), f"elasticsearch+http://{server.address}"
    assert deliver(url, revision("old"), revision("bad")) == {"delivered": 1, "refused": 1}
    for id in ("closed", "busy", "alias"):
        with pytest.raises(Unavailable, match=errors[id][1]):
            deliver(url, revision("bad"), revision(id))


def test_a_request_that_is_too_large_is_split(server, caplog):
    server.answer = lambda request: (413, {}) if len(request.body) > 1000 else bulk()(request)
    alerts = [revision(id, message="x" * (2000 if id == "d" else 1)) for id in "abcdef"]
    assert deliver(f"opensearch+http://{server.address}", *alerts)["refused"] == 1
    assert [id for id, _ in indexed(server)] == list("abcef")
    assert "alert d: it is too large" in caplog.text


def test_a_server_that_is_no_index_is_not_taken_to_have_the_alerts(server):
    with pytest.raises(Unavailable, match="not that of a bulk API"):
        deliver(f"opensearch+http://{server.address}", revision("a"))


@pytest.mark.parametrize(
    ("url", "header"),
    [
        ("me:p%40ss%C3%A9@{}/proxy/soc", "Basic " + base64.b64encode("me:p@ssé".encode()).decode()),
        ("{}/proxy/soc?api_key=a+b/c==", "ApiKey a+b/c=="),
    ],
)
def test_a_missing_template_is_installed_first(server, url, header):
    server.answer = lambda request: (
        bulk()(request)
        if request.method == "POST"
        else (404 if request.method == "GET" else 200, {})
    )
    deliver(f"elasticsearch+http://{url.format(server.address)}", revision("a"))
    template, documents = server.got
    assert (template.path, documents.path) == ("/proxy/_index_template/soc", "/proxy/soc/_bulk")
    assert json.loads(template.body)["index_patterns"] == ["soc"]
    assert template.headers["Authorization"] == documents.headers["Authorization"] == header


def test_a_server_is_trusted_only_under_its_authority(server, tmp_path):
    certificate, server.answer = with_tls(server, tmp_path), bulk()
    url, revisions = f"opensearch://{server.address}", [Revision.of(revision("a"))]
    with pytest.raises(Unavailable, match="TLS failed"):
        route(url).destination.send(revisions)
    route(f"{url}?ca={certificate}").destination.send(revisions)
    assert indexed(server) == [("a", 1)]


def test_tls_is_the_default(server):
    with pytest.raises(Unavailable, match="TLS failed"):
        deliver(f"opensearch://{server.address}", revision("a"))


@pytest.mark.parametrize(
    ("field", "kind"),
    [
        ("@timestamp", "date"),
        ("message", "text"),
        ("related.ip", "ip"),
        ("destination.port", "long"),
        ("event.severity", "long"),
        ("rule.name", "keyword"),
        ("rarepath.score", "double"),
        ("rarepath.samples.dst_ip", "ip"),
    ],
)
def test_the_template_has_each_field_s_type(field, kind):
    mapping = index_template()["template"]["mappings"]
    for name in field.split("."):
        mapping = mapping["properties"][name]
    assert mapping["type"] == kind


@pytest.mark.parametrize(
    ("url", "said"),
    [
        (SECRET, "write one URL"),
        (f"{SECRET}://x", "Apprise cannot use it"),
        (f"https://127.0.0.1/{SECRET}", "A webhook is jsons://"),
        (f"opensearch://me:{SECRET}/x@127.0.0.1", "escape the password"),
        (f"opensearch://me:{SECRET}", "escape the password"),
        (f"opensearch+http://me:{SECRET}@search.invalid", "in plain text"),
        (f"opensearch://127.0.0.1/{SECRET}", "small letters"),
        (f"opensearch://127.0.0.1?{SECRET}=1", "options can only be"),
        (f"opensearch://127.0.0.1?api_key={SECRET}%0A", "encoded form"),
        ("opensearch://127.0.0.1?ca=/missing.pem", "cannot read its ca"),
        (f"json://127.0.0.1?min_level={SECRET}", "min_level is one of"),
    ],
)
def test_a_wrong_url_is_explained_and_never_quoted(url, said, caplog, capfd):
    with pytest.raises(RarepathError, match=said) as raised:
        route(url)
    assert SECRET not in str(raised.value) + caplog.text + capfd.readouterr().err


def test_a_name_outlasts_a_new_password_or_level():
    def name(url):
        return route(url).name

    assert name("json://me:old@127.0.0.1/a") == name("json://me:new@127.0.0.1/a?min_level=high")
    assert name("opensearch://127.0.0.1?api_key=old") == name("opensearch://127.0.0.1?api_key=new")
    assert name("json://127.0.0.1/a") != name("json://127.0.0.1/b")
    assert name("soc=json://127.0.0.1/a") == "soc"
    with pytest.raises(RarepathError, match="given twice"):
        routes(ForwardSettings(to=["json://127.0.0.1/a"] * 2))


def test_a_variable_holds_several_urls(monkeypatch):
    monkeypatch.setenv("RAREPATH_TO", "json://127.0.0.1/a,b\n rsyslog://127.0.0.1\n")
    assert len(routes(ForwardSettings.load())) == 2


@pytest.fixture
def hurried(monkeypatch):
    monkeypatch.setattr(delivery, "FIRST_WAIT", 0.01)
    monkeypatch.setattr(background, "QUEUED", 3)


def test_a_run_on_files_waits_out_an_outage(server, hurried):
    statuses = iter([503, 200, 503, 503])
    server.answer = lambda request: (next(statuses, 200), {})
    with sending([f"json://{server.address}"], None, list) as send:
        send([revision(id) for id in "abcdefgh"])
    assert posted(server) == [(id, 1) for id in "abcdefgh"]


def test_a_run_on_files_fails_if_alerts_are_left(server, hurried, monkeypatch):
    monkeypatch.setattr(background, "PATIENCE", 0.2)
    server.answer = lambda request: (503 if request.path == "/down" else 200, {})
    urls = [f"{name}=json://{server.address}/{name}" for name in ("down", "up")]
    with pytest.raises(RarepathError, match=r"delivered: 5 to down \(JSON\)$"):  # noqa: SIM117
        with sending(urls, None, list) as send:
            send([revision(id) for id in "abcde"])
    assert len(server.got) == 5
