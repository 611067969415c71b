"""The report, as Chromium shows it."""

import csv
import os
import shutil
from contextlib import ExitStack

import polars as pl
import pytest
from playwright.sync_api import expect, sync_playwright

from pipeline.detector.embedded import Detector
from pipeline.detector.settings import DetectorSettings
from pipeline.local.report import RunReport
from pipeline.web.report import LEADS, Report, Table
from tests.alerts import scenes
from tests.web.leads import lead

PHONE = {"viewport": {"width": 360, "height": 740}}
LONG_NAME = "a" * 63 + ".b" * 90 + ".example"
ROWS, VIEW = ".lists li:visible", "article:visible"


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if not path:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def browse(browser):
    """Opens a page, which must load nothing else and log no error."""
    faults = []

    def open_page(path, fragment="", **options):
        page = stack.enter_context(browser.new_page(offline=True, **options))
        page.on("request", lambda asked: path.as_uri() in asked.url or faults.append(asked.url))
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error))
        page.goto(path.as_uri() + fragment)
        return page

    with ExitStack() as stack:
        yield open_page
    assert faults == []


@pytest.fixture(scope="module")
def crowded(tmp_path_factory):
    """Leads 549 down to 50, of the 550 that there were."""
    report, path = Report(), tmp_path_factory.mktemp("report") / "crowded.html"
    report.add_traffic(scenes.scored().records)
    for number in range(LEADS + 50):
        report.add_alerts([lead(number, LONG_NAME if number > 540 else f"peer{number}.example")])
    report.write(path, "Many")
    return path


def listed(page):
    ids = page.locator(ROWS).evaluate_all("rows => rows.map(row => row.dataset.id)")
    return [int(id, 16) for id in ids]


def written(tmp_path, alerts, ranked=False, **more):
    report = Report(ranked=ranked)
    report.add_alerts(alerts)
    report.write(tmp_path / "report.html", "Some", **more)
    return tmp_path / "report.html"


def test_a_run_s_leads_lead_to_their_evidence_and_their_hosts(rarepath, browse, tmp_path):
    log, model = scenes.on_disk(tmp_path, scenes.traffic())
    done = rarepath("detect", log, "--model", model, "--report", tmp_path / "report.html")
    alerts, page = scenes.latest(scenes.parsed(done.stdout)), browse(tmp_path / "report.html")
    alerts = [alert for alert in alerts if "merged_into" not in alert["rarepath"]]
    assert page.locator(ROWS).count() == len(alerts) >= 6
    text = page.locator("main").text_content()
    for alert in alerts:
        assert alert["message"] in text
        assert alert["rarepath"]["samples"][0]["id"] in text
    assert page.evaluate("""[...document.links].every(link => link.href.startsWith('file:'))""")

    beacon = next(alert for alert in alerts if alert["rule"]["name"] == "beacon")
    page.locator(ROWS, has_text=beacon["message"]).click()
    expect(page.locator(VIEW)).to_contain_text("The last 48 beats")
    assert page.locator(f"{VIEW} .dot").bounding_box()["width"] > 500
    host, peer = beacon["host"]["ip"][0], beacon["destination"]["ip"]
    page.locator(f"{VIEW} .facts a", has_text=host).click()
    expect(page.locator(f"{VIEW} h2")).to_have_text(host)
    made = len(scenes.traffic().filter(src_ip=host, dst_ip=peer))
    row = page.locator(f"{VIEW} tr.named", has_text=peer)
    assert row.locator("td").all_inner_texts()[:3] == [peer, "tcp/443", f"{made:,}"]
    page.go_back()
    expect(page.locator(f"{VIEW} h2")).to_have_text(beacon["message"])
    page.get_by_role("link", name="Model").click()
    expect(page.locator("#states circle").nth(10)).to_be_visible()


def test_500_leads_are_filtered_and_sorted(browse, crowded):
    page, kept = browse(crowded), list(range(549, 49, -1))
    assert listed(page) == kept
    expect(page.locator(".status")).to_contain_text("Left out: 50 weaker leads")
    search = page.get_by_role("searchbox")
    for words, expected in [
        ("10.0.0.1", [401, 201]),  # and not 10.0.0.10
        ("PEER77.ex", [77]),
        ("10.0.0.1 -peer401", [201]),
        ("10.0.9.11", [n for n in kept if n % 16 == 11]),  # the last host of a chain
        ("(", []),
    ]:
        search.fill(words)
        assert listed(page) == expected
    expect(page.locator(VIEW)).to_have_count(0)
    page.get_by_role("button", name="Show all").click()
    expect(page.locator("#shown")).to_have_text("500 leads.")

    page.get_by_label("Kind").select_option("Beacon")
    page.locator("label.medium").click()
    medium_beacons = list(range(496, 399, -8))
    assert listed(page) == medium_beacons
    assert page.locator("#overview .lanes a:visible").count() == len(medium_beacons)
    page.get_by_label("Order").select_option("latest")
    assert listed(page) == medium_beacons[::-1]
    expect(page.locator(f"{VIEW} h2")).to_contain_text("thing 400 ")
    page.get_by_label("Order").select_option("records")
    assert listed(page) == sorted(medium_beacons, key=lambda n: -lead(n)["rarepath"]["count"])
    page.get_by_label("Order").select_option("host")
    assert listed(page) == medium_beacons[::-1]  # 10.0.0.8 before 10.0.0.16
    page.get_by_role("link", name="Hosts").click()
    expect(page.locator("#shown")).to_contain_text(f"{len(medium_beacons)} of ")


def test_the_keyboard_is_enough(browse, crowded):
    page = browse(crowded)

    def after(keys, number):
        for key in keys.split():
            page.keyboard.press(key)
        expect(page.locator(f"{VIEW} h2")).to_contain_text(f"thing {number} ")
        expect(page.locator(f"{VIEW} h2")).to_be_in_viewport()
        expect(page.locator(".lists a[aria-current]")).to_be_in_viewport()

    after("j j k", 548)
    after("End ArrowUp", 51)
    page.keyboard.press("Tab")  # leaves the list at once
    expect(page.locator(f"{VIEW} :focus")).to_have_text("10.0.0.51")
    after("Escape Home", 549)
    after("/ p e e r 7 Enter ArrowDown", 78)
    page.keyboard.press("Enter")
    expect(page.locator(VIEW)).to_be_focused()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator(f"{VIEW} h2")).to_have_text("10.0.0.78")


def test_a_phone_shows_a_list_or_a_view_and_never_scrolls_sideways(browse, crowded):
    page = browse(crowded, **PHONE)
    fits = "document.documentElement.scrollWidth <= innerWidth"
    assert page.evaluate(fits)
    expect(page.locator(VIEW)).to_have_count(0)
    for fragment in [*(f"{number:016x}" for number in range(541, 550)), "host-10.0.0.149"]:
        page.evaluate("fragment => location.hash = fragment", fragment)
        expect(page.locator(f'[data-name="{fragment}"] h2')).to_be_in_viewport()
        assert page.evaluate(fits), fragment
    page.evaluate("location.hash = 'leads'")
    row = page.locator(f'li[data-id="{300:016x}"]')
    row.click()
    expect(row).to_be_hidden()
    page.locator(f"{VIEW} .back").click()
    expect(row).to_be_in_viewport()


def test_a_link_opens_its_lead_and_all_can_be_read_without_scripts(browse, tmp_path):
    path = written(tmp_path, map(lead, range(8)))
    expect(browse(path, f"#{3:016x}").locator(f"{VIEW} .chain .node")).to_have_count(5)
    page = browse(path, java_script_enabled=False)
    assert page.locator('article[data-tab="leads"]:visible').count() == 8


def test_leads_keep_a_given_order_and_merged_ones_go(browse, tmp_path):
    alerts = [lead(2), lead(9), lead(5), lead(9, merged_into=f"{2:016x}")]
    table = Table("Accuracy", ["a"], [["<b>0.99"]])
    page = browse(written(tmp_path, alerts, ranked=True, tables=[table]))
    assert listed(page) == [2, 5]
    expect(page.locator(".totals dd")).to_have_text("2")
    expect(page.locator(".figures td")).to_have_text("<b>0.99")


def test_text_from_records_and_names_stays_text(rarepath, browse, tmp_path):
    hostile = {name: pl.lit(scenes.HOSTILE) for name in ("id", "service", "proto", "conn_state")}
    log, model = scenes.on_disk(tmp_path, scenes.traffic().head(50).with_columns(**hostile))
    log = log.rename(tmp_path / "<img src=x>.log")
    path, scores = tmp_path / "run.html", tmp_path / "scores.csv"
    done = rarepath("detect", log, "--model", model, "--report", path, "--scores", scores)
    _, *rows = csv.reader(scores.read_text().splitlines())
    assert len([[float(cell) for cell in row] for row in rows]) == 50

    name, named = f'"\' onfocus="x()">{scenes.HOSTILE}', Report()
    records = scenes.scored().records.head(50).filter(direction="outbound")
    names = {"domain": pl.lit(name), "host_name": pl.lit(name), "src_ip": pl.lit("10.0.0.1")}
    named.add_traffic(records.with_columns(**names))
    named.add_alerts(lead(number, name) for number in range(8))
    named.write(tmp_path / "names.html", name, [name], warnings=[name])
    for page in (browse(path), browse(tmp_path / "names.html")):
        text = page.locator("main").text_content()
        assert r"<script>x()</script><img src=x>[red]=1+1\x1b[2J\x9b\u202e" in text
        assert page.locator("script, img, [onfocus]").count() == 1
        assert (done.stdout + done.stderr + text).replace("\n", "").isprintable()


def test_a_run_that_scored_nothing_does_not_look_clean(rarepath, browse, tmp_path):
    log, _ = scenes.on_disk(tmp_path, scenes.traffic().head(50))
    rarepath("detect", log, "--report", tmp_path / "empty.html", check=False)
    page = browse(tmp_path / "empty.html")
    expect(page.get_by_role("alert")).to_contain_text("says nothing about the traffic")
    expect(page.get_by_role("alert")).to_contain_text("rarepath hunt")
    assert "lead" not in page.locator("body").inner_text()

    clean = Report()
    clean.add_traffic(scenes.scored().records.head(50), 1.0)
    clean.write(tmp_path / "clean.html", "Clean")
    page = browse(tmp_path / "clean.html")
    expect(page.locator(ROWS)).to_have_text("No leads among the 50 records scored.")
    expect(page.get_by_role("alert")).to_have_count(0)


def test_records_that_warm_up_took_are_owned_up_to(tmp_path):
    report = RunReport()
    for scored in Detector(DetectorSettings(warm_up=1000)).process(scenes.traffic().head(1200)):
        report.add(scored)
    report.write(tmp_path / "report.html", "Cold")
    assert "The first 1,000 records trained the model" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("flag", ["--report", "--alerts"])
def test_no_input_is_written_over(rarepath, tmp_path, flag):
    log, model = scenes.on_disk(tmp_path, scenes.traffic().head(50))
    before = log.read_bytes()
    assert rarepath("detect", log, "--model", model, flag, log, check=False).returncode == 1
    assert log.read_bytes() == before
