"""What the console and the report must both do, in Chromium."""

import re

import polars as pl
import pytest
from playwright.sync_api import expect

from pipeline.detector.tracking.entities import identify
from pipeline.history.recorder import Recorder
from pipeline.records.schema import FLOW_SCHEMA
from pipeline.web.report import Report
from tests.web import traffic
from tests.web.browsing import FITS, PHONE, ROWS, VIEW, contrast, expect_listed, press, printed
from tests.web.leads import START, id_of, intrusion, lead

HOSTILE = '"\'onfocus="x()"></script><img/src=x>{{7*7}}\x1b[2j\u202e'
SPELLED = '"\'onfocus="x()"></script><img/src=x>{{7*7}}\\x1b[2j\\u202e'
LONG_NAME = "a" * 63 + ".b" * 90 + ".example"


@pytest.fixture(params=["console", "report"])
def show(request, browse, console, tmp_path):
    """Opens the alerts. `page.visit` opens one of them, or a name, as a pasted address would."""

    def open_view(alerts, history=None, **options):
        if request.param == "console":
            served = console(alerts, history)
            page = browse(served.url, **options)
            addresses = {"id": f"{served.base}/alerts/", "name": f"{served.base}/about?name="}
        else:
            report, path = Report(), tmp_path / "report.html"
            report.history = history
            report.add_alerts(alerts)
            report.write(path, "Some leads")
            page = browse(path.as_uri(), **options)
            addresses = {"id": f"{path.as_uri()}#", "name": f"{path.as_uri()}#host-"}
        page.visit = lambda what, value: page.goto(addresses[what] + value)
        page.is_console = request.param == "console"
        return page

    return open_view


def heading(page):
    return expect(page.locator(f"{VIEW} h2"))


def test_ports_names_and_networks_match_as_such(show):
    alerts = [
        lead(0x220, "a.example", "tcp/22"),  # on 10.0.0.144
        lead(422, "b.example", "tcp/2222"),  # on 10.0.0.22
        lead(11, "files.example", "tcp/4450"),  # its chain has hops in 10.0.9.0/24, on tcp/445
        lead(10, "myfiles.example"),
        lead(2, "10.0.1.22"),
        lead(1, "2001:db8:1::22", "udp/445"),
    ]
    alerts[3]["message"] += " It sent 22 MB."
    page, everything = show(alerts), [0x220, 422, 11, 10, 2, 1]
    for words, expected in [
        ("22", [0x220]),
        ("-22", everything[1:]),
        ("tcp/445", [11]),
        ("445", [11, 1]),
        ("WWW.files.example", [11]),  # a sample's whole name
        ("myfil", [10]),  # an unfinished word
        ("files.example", [11]),
        ("10.0.0.1", [1]),  # and not 10.0.0.10
        ("10.0.1.0/24", [2]),
        ("10.0.0.0/28 -10.0.9.0/24", [10, 2, 1]),
        ("2001:DB8:1::/48", [1]),
        (id_of(422), [422]),
        ("2001:db8:1:0:0:0:0:22", [1]),
        ("scan -10.0.0.2", [10]),
        ("(", []),
    ]:
        page.get_by_role("searchbox").fill(words)
        expect_listed(page, expected)
    expect(page.locator(VIEW)).to_have_count(0)
    page.get_by_text("Clear the filters").click()
    expect_listed(page, everything)


def test_filters_count_within_each_other_and_orders_hold(show):
    beacons, uploads = [504, 496, 408, 400, 8], [505, 401]
    page = show(map(lead, [*beacons, *uploads]))
    page.get_by_label("Kind").select_option("beacon")
    expect(page.locator(".chip span")).to_have_text(["1", "3", "1"])
    page.locator(".chip.medium").click()
    expect_listed(page, [496, 408, 400])
    expect(page.locator("#kind option")).to_have_text(["All kinds", "Beacon (3)", "Upload (1)"])
    page.get_by_label("Order").select_option("latest")
    expect_listed(page, [400, 408, 496])
    page.get_by_label("Order").select_option("records")
    expect_listed(page, [496, 408, 400])
    page.get_by_label("Order").select_option("host")
    expect_listed(page, [400, 408, 496])  # 10.0.0.8 comes before 10.0.0.96


def test_back_a_reload_and_a_copied_address_show_the_same_lead(show):
    page = show([lead(n, f"peer{n}.example") for n in range(9)])
    page.get_by_role("searchbox").fill("-peer8.example -peer7.example")
    heading(page).to_contain_text("thing 6 ")
    address = page.url
    assert id_of(6) in address
    page.locator(f"{VIEW} .facts a").first.click()
    heading(page).to_have_text("10.0.0.6")
    for step in (page.go_back, page.reload, lambda: (page.goto("about:blank"), page.goto(address))):
        step()
        heading(page).to_contain_text("thing 6 ")
        expect(page.get_by_role("searchbox")).to_have_value("-peer8.example -peer7.example")
        expect(page.locator(ROWS)).to_have_count(7)
    page.locator(ROWS).nth(2).click()
    heading(page).to_contain_text("thing 4 ")
    page.go_back()
    heading(page).to_contain_text("thing 6 ")
    page.visit("id", id_of(99))
    heading(page).to_contain_text(re.compile(f"no (alert|lead or host) {id_of(99)}"))


def test_paper_gets_the_lead_that_is_on_the_screen(show):
    page = show([lead(n, f"peer{n}.example") for n in range(24)], color_scheme="dark")
    for number in (23, 17):
        heading(page).to_contain_text(f"thing {number} ")
        text, sheets = printed(page)
        assert re.findall(r"did thing (\d+)", text) == [str(number)]
        assert f"No other host talks to peer{number}.example" in text
        assert "Sample connections" in text
        assert sheets <= 2
        page.locator(ROWS, has_text="thing 17 ").click()


def test_the_keyboard_is_enough(show):
    page = show([lead(n, f"peer{n}.example") for n in range(80)])

    def after(keys, number):
        press(page, keys)
        heading(page).to_contain_text(f"thing {number} ")
        heading(page).to_be_in_viewport()
        expect(page.locator(".lists a[aria-current]")).to_be_in_viewport()

    after("j j k", 78)
    after("End ArrowUp", 1)
    after("Home", 79)
    after("/ p e e r 6 Enter", 6)
    after("/ Backspace - p e e r 7 9 Enter", 78)
    after("ArrowDown", 77)
    press(page, "Enter")
    expect(page.locator(VIEW)).to_be_focused()
    press(page, "Tab Enter")
    heading(page).to_have_text("10.0.0.77")


def test_a_phone_shows_a_list_or_a_view_and_never_scrolls_sideways(show, history):
    alerts = [*(lead(n, LONG_NAME) for n in range(8, 16)), *traffic.alerts()]
    page = show([*alerts, intrusion(600, alerts[:3])], history, **PHONE)
    assert page.evaluate(FITS)
    expect(page.locator(VIEW)).to_have_count(0)
    for number in (*range(8, 16), 600):
        page.locator(f'li[data-id="{id_of(number)}"] > a').click()
        heading(page).to_contain_text(f"thing {number} ")
        expect(page.locator(".lists:visible, #filters:visible")).to_have_count(0)
        assert page.evaluate(FITS), number
        page.locator(f"{VIEW} .back").click()
    for name in (traffic.SERVER, traffic.DROP):
        page.visit("name", name)
        heading(page).to_be_in_viewport()
        assert page.evaluate(FITS), name


def test_an_intrusion_comes_first_and_tells_its_story(show):
    stages = [lead(504, "c2.example"), lead(505, "drop.example")]
    known = {"peer": {"standing": "cloud", "owner": "Example Hosting"}}
    stages[1]["rarepath"] |= known | {"zones": {"source": "office"}}
    stages[1]["rarepath"]["indicator"] = {"list": "cert", "value": "drop.example", "answered": True}
    page = show([*stages, intrusion(502, stages)])
    expect_listed(page, [502, 505, 504])
    expect(page.locator(f"{VIEW} .stages li")).to_contain_text(
        ["no alert of its own", "504", "505"]
    )
    marks = [mark.bounding_box()["x"] for mark in page.locator(f"{VIEW} .mark").all()]
    assert marks[0] < marks[2] < marks[1]  # as their times are
    page.locator(f"{VIEW} .stages").get_by_role("link", name="Upload").click()
    heading(page).to_contain_text("thing 505 ")
    for text in ("Example Hosting", "office →", "Listed in cert", "Check next"):
        expect(page.locator(VIEW)).to_contain_text(text)
    expect(page.locator(f"{VIEW} .terms .count")).to_have_text(["+2.5", "-1.2"])
    raises, lowers = (bar.bounding_box() for bar in page.locator(f"{VIEW} .terms rect").all())
    assert raises["width"] == pytest.approx(2 * lowers["width"], abs=1)
    assert lowers["x"] + lowers["width"] == pytest.approx(raises["x"], abs=1)
    page.get_by_role("link", name="an intrusion that began on").click()
    heading(page).to_contain_text("thing 502 ")


def test_a_beacon_that_sends_nothing_still_has_its_picture(show):
    beacon = lead(0)
    (activity,) = beacon["rarepath"]["activities"]
    activity |= {"period": 60, "jitter": 0.05}
    activity["series"] |= {"connections": [1] * 64, "bytes": [0] * 64}
    page = show([beacon])
    expect(page.locator(f"{VIEW} figcaption")).to_contain_text("every 60 s, give or take 3 s")
    bars = page.locator(f"{VIEW} .canvas .flagged").bounding_box()
    assert bars["height"] > 50
    assert bars["width"] > 500


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_the_badge_of_the_selected_row_can_be_read(show, scheme):
    page = show(map(lead, (500, 400, 0)), color_scheme=scheme)
    for level in ("high", "medium", "low"):
        badge = page.locator(".lists [aria-current] .level")
        expect(badge).to_have_text(level)
        assert contrast(badge) >= 4.5
        press(page, "j")


def test_a_host_s_view_agrees_with_its_leads_and_holds_every_row(show, history):
    scan = lead(2, traffic.SERVER, "tcp/445")  # by one of its everyday clients
    scan["host"]["ip"], scan["related"] = [traffic.CLIENTS[0]], {"ip": [traffic.SERVER]}
    scan["rarepath"]["activities"][0]["distinct_peers"] = 200
    page = show([*traffic.alerts(), scan], history)
    page.locator(f"{VIEW} .chain").get_by_role("link", name=traffic.SERVER).click()
    heading(page).to_contain_text("Role: server on tcp/445")
    expect(page.locator(f"{VIEW} .story li")).to_have_count(2)

    def rows(title):
        table = page.locator(VIEW).get_by_role("region", name=title)
        cells = "rows => rows.map(row => [...row.cells].slice(0, 4).map(c => c.innerText.trim()))"
        return table.locator("tr:has(td)").evaluate_all(cells)

    assert rows("It connected to") == [[traffic.DROP, "in an alert", "tcp/443", "7"]]
    callers = rows("It was contacted by")
    assert callers[:2] == [
        [traffic.SECOND, "in an alert", "tcp/5985", "1"],
        [traffic.NEWCOMER, "new", "tcp/445", "1"],
    ]
    assert page.locator(f"{VIEW} tr.named").count() == 2
    page.locator(f"{VIEW} summary").click()  # the one finding that did not alert
    expect(page.locator(f"{VIEW} details")).to_contain_text(
        re.compile(r"Beacon.*0\.7.*\+1\.5", re.S)
    )
    if page.is_console:
        page.get_by_role("link", name="Next").click()
        expect(page.locator(VIEW)).to_contain_text("Page 2 of 2")
        callers += rows("It was contacted by")
    everyday = (traffic.FIRST, traffic.SECOND, *traffic.CLIENTS)
    assert sorted(callers[2:]) == sorted([each, "usual", "tcp/445", "12"] for each in everyday)

    page.locator(f"{VIEW} td").get_by_role("link", name=traffic.DROP).click()
    heading(page).to_have_text(traffic.DROP)
    expect(page.locator(f"{VIEW} .facts")).to_contain_text("203.0.113.9")
    expect(page.locator(f"{VIEW} .facts")).to_contain_text("7 connections, 7 MB sent")
    assert rows("It was contacted by") == [[traffic.SERVER, traffic.DROP, "tcp/443", "7"]]
    page.visit("name", traffic.CLIENTS[0])
    heading(page).to_contain_text(traffic.CLIENTS[0])
    assert rows("It connected to") == [[traffic.SERVER, "usual", "tcp/445", "12"]]


def test_markup_in_a_domain_or_a_host_s_name_stays_text(show, tmp_path):
    history = traffic.recorded(tmp_path / "history", HOSTILE, host_name=pl.lit(HOSTILE))
    alerts = [*traffic.alerts(HOSTILE), *(lead(n, HOSTILE) for n in range(8, 16))]
    alerts.append(intrusion(600, alerts[2:4]))
    for alert in alerts:
        alert["host"]["name"] = HOSTILE
    page = show(alerts, history)
    views = [("id", alert["rarepath"]["alert_id"]) for alert in alerts[1:]]
    for view in (*views, ("name", traffic.SERVER)):
        page.visit(*view)
        expect(page.locator(VIEW)).to_contain_text(SPELLED)
        assert page.locator("main :is(script, img), [onfocus]").count() == 0
        assert "".join(page.locator("body").inner_text().split()).isprintable()
    page.locator(f"{VIEW} td").get_by_role("link", name=SPELLED).first.click()
    heading(page).to_contain_text(SPELLED)


def test_an_address_leads_to_the_device_that_had_it_at_the_time(show, tmp_path):
    alert = lead(1)  # on 10.0.0.1, in the second day
    earlier = pl.col("ts") < START + 2 * 86_400
    flows = pl.DataFrame(
        [traffic.flow(START + 3600 * hour, "10.0.0.1", "203.0.113.9", 443) for hour in range(72)],
        FLOW_SCHEMA,
    ).with_columns(pl.col(pl.Boolean).fill_null(False))
    device = pl.when(earlier).then(pl.lit("laptop")).otherwise(pl.lit("printer"))
    recorder = Recorder(tmp_path / "history")
    recorder.add(identify(flows, ()).with_columns(host=device, host_name=device))
    recorder.flush()
    page = show([alert], tmp_path / "history")
    page.locator(f"{VIEW} .facts a").first.click()
    heading(page).to_contain_text("10.0.0.1 laptop")
    expect(page.locator(f"{VIEW} .facts")).to_contain_text("48 connections")
    expect(page.locator(f"{VIEW} .note")).to_contain_text("Another device has had it too: printer")
