"""The console on real Kafka and Redis, in Chromium."""

import json
import time

import pytest
from playwright.sync_api import expect

from pipeline.alerts.terminal import json_line
from pipeline.bus.topics import topic_name
from tests.bus.rig import Cluster, Services, zeek_messages
from tests.marks import long
from tests.web import browsing
from tests.web.browsing import FITS, PHONE, ROWS, VIEW, press
from tests.web.leads import id_of, lead
from tests.web.serving import as_command


@pytest.fixture
def browse():
    with browsing.chromium() as browser, browsing.pages(browser) as open_page:
        yield open_page


def publish(cluster, value):
    cluster.producer.send(topic_name(cluster.settings, "alerts"), value.encode()).get()


def test_every_screen_follows_a_live_namespace(cluster, browse, office, model_file):
    cluster.call("init", "--model", model_file)
    cluster.start()
    cluster.send(zeek_messages(office.attacked.head(25_000)))
    cluster.drained()
    cluster.stop()
    cluster.call("history", "history", "--no-follow")
    sent = cluster.call("alerts", "--latest").stdout.splitlines()
    alerts = {alert["rarepath"]["alert_id"]: alert for alert in map(json.loads, sent)}
    where = {"env": cluster.environment, "cwd": cluster.folder}
    with as_command("serve", "--history", "history", **where) as url, browse(url) as page:
        expect(page.locator(ROWS)).to_have_count(len(alerts))
        first = alerts[page.locator(ROWS).first.get_attribute("data-id")]
        expect(page.locator(f"{VIEW} h2")).to_have_text(first["message"])

        publish(cluster, "no alert")
        publish(cluster, json_line(lead(8, "<img src=x>.example")))
        began = time.monotonic()
        page.locator(ROWS, has_text="thing 8 with <img src=x>.example").wait_for()
        print(f"it showed after {time.monotonic() - began:.2f} s")

        press(page, "v o k Tab A l Enter")
        expect(page.locator(".notice")).to_contain_text("1 alert marked as acknowledged")
        given = json.loads(cluster.call("feedback", "--list").stdout)
        assert (given["id"], given["author"]) == (first["rarepath"]["alert_id"], "Al")
        cluster.call("feedback", id_of(8), "--benign")
        expect(page.locator(ROWS)).to_have_count(len(alerts) - 1)

        page.set_viewport_size(PHONE["viewport"])
        base, host = url.partition("/?")[0], first["host"]["ip"][0]
        page.goto(f"{base}/rules?source={host}&reason=ours&author=Al")
        page.get_by_role("button", name="Save the rule").click()
        expect(page.locator("td").first).to_have_text(f"source {host}/32")
        assert json.loads(cluster.call("allow", "list").stdout)["reason"] == "ours"
        page.get_by_label("Open a host or a peer").fill(host)
        press(page, "Enter")
        expect(page.locator(VIEW)).to_contain_text("It connected to")
        expect(page.locator(f"{VIEW} .story")).to_contain_text(first["message"][:40])
        page.get_by_role("link", name="Health").click()
        for text in ("No worker has the role", "0 messages", "25,000", "Any sensor", "budget of"):
            expect(page.locator("main")).to_contain_text(text)
        assert page.evaluate(FITS)


@long
def test_the_queue_says_when_a_server_is_away_and_goes_on_after_it(browse, tmp_path, request):
    services = Services(tmp_path / "services")
    request.addfinalizer(services.down)
    services.up()
    with Cluster(services, tmp_path) as cluster:
        cluster.call("init")
        publish(cluster, json_line(lead(8)))
        with as_command("serve", env=cluster.environment) as url, browse(url) as page:
            for number, server in ((9, "redis"), (10, "kafka")):
                services.down(server)
                problems = expect(page.locator("#problems"))
                problems.to_contain_text("may be out of date", timeout=120_000)
                expect(page.locator(ROWS)).to_have_count(number - 8)
                services.up(server)
                problems.to_be_empty(timeout=120_000)
                publish(cluster, json_line(lead(number)))
                expect(page.locator(ROWS)).to_have_count(number - 7, timeout=120_000)
