"""Who is let in. Every server here listens on loopback, whatever its settings would allow."""

import os
import ssl
import subprocess
from ipaddress import ip_network
from urllib.request import HTTPCookieProcessor, HTTPSHandler, ProxyHandler, build_opener

import pytest

from pipeline.alerts.terminal import json_line
from pipeline.alerts.triage.actions import add_rule, give_verdicts
from pipeline.errors import RarepathError
from pipeline.web.settings import ConsoleSettings
from tests.web import traffic
from tests.web.browsing import installed
from tests.web.leads import id_of, lead
from tests.web.serving import as_command, ask

READS = ["/", f"/alerts/{id_of(1)}", f"/alerts/{id_of(1)}/json", f"/about?name={traffic.SERVER}"]
READS += ["/rules", "/health", "/version", "/static/console.js"]
BENIGN = {"id": id_of(1), "verdict": "benign", "author": "ana"}


def test_without_the_token_or_from_elsewhere_nothing_is_seen_or_changed(console, history):
    served = console(traffic.alerts(), history)
    give_verdicts(served.store, traffic.alerts()[:1], "acknowledged", author="ben")
    rule = add_rule(served.store, {"port": 9, "reason": "kept"}, author="ben")
    changes = {
        "/verdicts": BENIGN,
        "/undo": {"id": f"{id_of(3)} 1"},
        "/rules/add": {"port": 22, "reason": "new"},
        "/rules/remove": {"id": rule.id},
    }
    cookie = ask(served.base, f"/?token={served.token}").headers["set-cookie"].partition(";")[0]
    right, port = {"Cookie": cookie, "Origin": served.base}, served.base.rpartition(":")[2]
    wrong = [
        {"Origin": served.base},
        right | {"Cookie": cookie[:-1]},
        {"Origin": served.base, "Authorization": "Bearer ", "X-Forwarded-User": "ana"},
        right | {"Origin": "http://evil.example"},
        right | {"Origin": "null"},
        right | {"Origin": "http://127.0.0.1:1"},
        right | {"Origin": f"{served.base}.evil.example"},
        right | {"Host": f"evil.example:{port}", "Origin": f"http://evil.example:{port}"},
        {"Cookie": cookie, "Host": "127.0.0.1.evil.example"},
        {"Cookie": cookie, "Host": f"localhost:{port}@evil.example"},
    ]
    before = served.store.path.read_bytes()
    for headers in wrong:
        for path in (*READS, *changes, "/?token=", "/?token=%C3%A9"):
            answer = ask(served.base, path, changes.get(path), **headers)
            assert answer.status in (403, 421), (path, headers)
            assert len(answer.text) < 100
    for path, form in changes.items():
        assert ask(served.base, path, form, Cookie=cookie).status == 403  # no origin
        assert ask(served.base, path, **right).status == 405  # a link changes nothing
    assert served.store.path.read_bytes() == before

    for path in READS:
        answer = ask(served.base, path, **right)
        policy = answer.headers["content-security-policy"]
        assert (answer.status, "default-src 'none'" in policy, "unsafe" in policy) == (
            200,
            True,
            False,
        )
    for path, form in changes.items():
        assert ask(served.base, path, form, **right).status == 303
        assert before != (before := served.store.path.read_bytes())


def test_the_token_leaves_the_address_and_no_script_can_read_it(console):
    served = console([])
    answer = ask(served.base, f"/rules?port=1&token={served.token}")
    assert answer.headers["location"] == "/rules?port=1"
    assert "HttpOnly" in answer.headers["set-cookie"]
    assert ask(served.base, f"//evil.example/?token={served.token}").headers["location"][1] != "/"


def test_bad_requests_get_a_reason(console, history):
    served = console([lead(1)], history)
    signed = {"Authorization": f"Bearer {served.token}", "Origin": served.base}
    for path, form, status, reason in [
        ("/verdicts", BENIGN | {"id": [id_of(1), "nothing"]}, 400, "there is no alert nothing"),
        ("/verdicts", BENIGN | {"verdict": "good"}, 400, "choose an alert and a verdict"),
        ("/verdicts", BENIGN | {"note": "x" * 70_000}, 413, "too large"),
        ("/rules/add", {"reason": "everything"}, 400, "a rule needs"),
        ("/rules/remove", {"id": "none"}, 400, "there is no rule"),
        ("/rules?port=1&reason=a&expires=soon", None, 200, "2031-06-01T18:00"),
        ("/about?name=10.0.0.", None, 400, "give an address"),
        ("/about?name=unknown.example", None, 200, "holds no traffic"),
        ("/?q=" + "a+" * 30, None, 400, "at most 20 terms"),
        ("/?page=99&order=any&level=x", None, 200, "No alert matches"),
    ]:
        answer = ask(served.base, path, form, **signed)
        assert (answer.status, reason in answer.text) == (status, True), path
    assert not served.store.path.exists()


def test_a_proxy_names_the_author_and_nobody_else_can(console):
    public = {"Host": "console.example", "Origin": "https://console.example"}
    named = public | {"X-Forwarded-User": "cleo"}
    elsewhere = console([lead(1)], url="https://console.example/", proxy=ip_network("192.0.2.1"))
    assert ask(elsewhere.base, "/", **named, X_Forwarded_For="192.0.2.1").status == 403
    served = console([lead(1)], url="https://console.example/", proxy=ip_network("127.0.0.1"))
    assert ask(served.base, f"/?token={served.token}", **public).status == 403
    assert ask(served.base, "/verdicts", BENIGN, **named).status == 303
    assert served.store.load().feedback[0].author == "cleo"


@pytest.mark.parametrize(
    ("given", "reason"),
    [
        ({"console_host": "0.0.0.0"}, "beyond loopback"),
        ({"console_host": "::", "console_url": "https://a.example"}, "beyond loopback"),
        ({"console_host": "192.0.2.1", "tls_key": "key"}, "beyond loopback"),
        ({"console_host": "0.0.0.0", "tls_cert": "cert"}, "give --url"),
        ({"trust_proxy": "0.0.0.0/0", "console_url": "https://a.example"}, "must name the proxy"),
        ({"console_url": "https://a.example/rarepath"}, "cannot have a path"),
        ({"console_token": "short"}, "at least 16"),
    ],
)
def test_unsafe_settings_are_refused_before_anything_listens(given, reason):
    with pytest.raises(RarepathError, match=reason):
        ConsoleSettings.load(**given)


def test_the_default_is_loopback_and_either_protection_allows_more():
    assert str(ConsoleSettings().console_host) == "127.0.0.1"
    for protection in ({"tls_cert": "cert"}, {"trust_proxy": "192.0.2.0/28"}):
        ConsoleSettings.load(console_host="0.0.0.0", console_url="https://a.example", **protection)


def test_the_command_speaks_tls_and_does_not_print_a_token_that_it_was_given(tmp_path):
    cert, key, token = tmp_path / "cert", tmp_path / "key", "a-token-of-the-user's-own"
    request = "req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    command = [installed("openssl"), *request.split(), "-out", cert, "-keyout", key]
    subprocess.run(command, check=True, capture_output=True)
    (tmp_path / "alerts").write_text(json_line(lead(1)))
    options = ("--alerts", tmp_path / "alerts", "--tls-cert", cert, "--tls-key", key)
    with as_command("serve", *options, env=os.environ | {"RAREPATH_CONSOLE_TOKEN": token}) as url:
        assert token not in url
        trusting = HTTPSHandler(context=ssl.create_default_context(cafile=cert))
        opener = build_opener(trusting, cookies := HTTPCookieProcessor(), ProxyHandler({}))
        assert b"thing 1 " in opener.open(f"{url}?token={token}").read()
        assert [cookie.secure for cookie in cookies.cookiejar] == [True]
