"""The console's own screens in Chromium: verdicts, rules, live changes and health."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

from playwright.sync_api import expect

from pipeline.alerts.published import Revision
from pipeline.alerts.terminal import json_line
from pipeline.detector.tracking.entities import identify
from pipeline.history.recorder import Recorder
from pipeline.web import sources
from pipeline.web.files import follow_files
from pipeline.web.health import Health
from tests.cli.commands import call
from tests.web import traffic
from tests.web.browsing import FITS, PHONE, ROWS, VIEW, expect_listed, listed, press
from tests.web.leads import START, id_of, intrusion, lead
from tests.web.serving import ask

NOTE = "<img src=x onerror=x()> ticket 7"


def judge(page, verdict, author=None, note="", form="#judge"):
    if author:
        page.locator(form).get_by_label("Your name").fill(author)
    page.locator(form).get_by_label("Note").fill(note)
    with page.expect_navigation():
        page.locator(form).get_by_role("button", name=verdict).click()


def verdicts(served):
    """As the command line lists them."""
    lines = call("feedback", "--list", "--allow-list", served.store.path).stdout.splitlines()
    rows = map(json.loads, lines)
    return {int(row["id"], 16): (row["verdict"], row["author"], row["reason"]) for row in rows}


def test_a_verdict_is_the_command_line_s_and_can_be_undone(browse, console, tmp_path):
    alerts = [lead(n) for n in (10, 9, 8, 1)]
    served = console(alerts)
    page = browse(served.url)
    page.locator(ROWS).nth(1).click()
    expect(page.locator(f"{VIEW} h2")).to_contain_text("thing 9 ")
    judge(page, "Benign", "Zoë", NOTE)
    expect(page.locator(f"{VIEW} h2")).to_contain_text("thing 8 ")  # the next one
    expect_listed(page, [10, 8, 1])
    assert verdicts(served) == {9: ("benign", "Zoë", NOTE)}
    page.get_by_role("button", name="Undo").click()
    expect_listed(page, [10, 9, 8, 1])
    expect(page.locator(".decisions li")).to_contain_text(
        [f"Benign by Zoë: {NOTE}", "Undone by Zoë"]
    )
    assert page.locator("main img").count() == 0
    assert verdicts(served) == {}

    (tmp_path / "alerts.jsonl").write_text("".join(map(json_line, alerts)))
    files = ("--alerts", tmp_path / "alerts.jsonl", "--allow-list", served.store.path)
    call("feedback", id_of(10), "--malicious", *files)
    expect_listed(page, [9, 8, 1])
    page.get_by_label("Verdict", exact=True).first.select_option("malicious")
    expect_listed(page, [10])
    page.get_by_role("button", name="Take it back").click()
    expect(page.locator(".none")).to_have_text("No alert matches.")


def test_a_selection_is_judged_by_keyboard_and_an_intrusion_with_its_alerts(browse, console):
    stages = [lead(1), lead(2)]
    served = console([*stages, *map(lead, (504, 505, 506)), intrusion(6, stages)])
    page = browse(served.url)
    press(page, "x j j x v o k Tab A l Enter")
    expect(page.locator(".notice")).to_contain_text("2 alerts marked as acknowledged")
    assert verdicts(served) == dict.fromkeys((506, 504), ("acknowledged", "Al", "ok"))
    page.locator(ROWS, has_text="thing 6 ").click()
    expect(page.locator(f"{VIEW} .stages")).to_be_visible()
    judge(page, "Malicious")  # the name is remembered
    expect_listed(page, [505])
    assert verdicts(served)[2] == ("malicious", "Al", "")
    press(page, "u")
    expect_listed(page, [505, 6, 2, 1])
    page.get_by_label("Select all").check()
    judge(page, "Acknowledge", form="#selection")
    expect(page.locator(".none")).to_contain_text("Nothing waits for a verdict")


def test_two_people_at_once_lose_nothing(browse, console):
    served = console(map(lead, range(0, 168, 8)))
    ana, ben = browse(served.url), browse(served.url, java_script_enabled=False)
    judge(ana, "Malicious", "ana", "it is Emotet")
    judge(ben, "Benign", "ben", "only an updater")  # his page is out of date
    expect(ben.get_by_role("alert")).to_contain_text("ana has marked")
    ana.locator("#judge").wait_for()
    ana.get_by_role("button", name="Undo").click()  # she has not seen what he wrote
    expect(ana.get_by_role("alert")).to_contain_text("ben has since marked")
    notes = [each.note for each in served.store.load().history_of(id_of(160))]
    assert notes == ["it is Emotet", "only an updater"]

    def post(number):
        form = {"id": id_of(number), "verdict": "benign", "author": f"user {number}"}
        signed = {"Authorization": f"Bearer {served.token}", "Origin": served.base}
        return ask(served.base, "/verdicts", form, **signed).status

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(post, range(0, 160, 8))) == {303}
    expected = {n: ("benign", f"user {n}", "") for n in range(0, 160, 8)}
    assert verdicts(served) == expected | {160: ("malicious", "ana", "it is Emotet")}


def test_a_rule_shows_what_it_would_have_silenced_before_it_is_saved(browse, console):
    served = console([lead(16, "update.example"), lead(8, "update.example"), lead(0), lead(1)])
    page = browse(served.url, **PHONE)
    page.locator(ROWS).first.click()
    page.get_by_role("link", name="Write a rule from it").click()
    page.get_by_label("Reason").fill(NOTE)
    page.get_by_label("Reason").press("Enter")
    expect(page.locator("#preview")).to_contain_text("silenced 1 of the 4 alerts")
    page.get_by_label("Source").fill("10.0.0.5/8")
    page.get_by_label("Source").press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("has host bits set")
    page.get_by_label("Source").fill("10.0.0.0/24")
    page.get_by_label("Source").press("Enter")
    expect(page.locator("#preview li")).to_contain_text(["thing 16 ", "thing 8 "])
    assert not served.store.load().rules
    page.get_by_label("Your name").fill("ana")
    page.get_by_role("button", name="Save the rule").click()
    expect(page.locator("#tabs .badge")).to_have_text("2")
    expect(page.locator("td").nth(1)).to_have_text(NOTE)
    page.wait_for_load_state()
    assert page.evaluate(FITS)
    shown = json.loads(call("allow", "list", "--allow-list", served.store.path).stdout)
    allows = "source 10.0.0.0/24, domain update.example, port 443, protocol tcp, kind beacon"
    assert (shown["allows"], shown["author"]) == (allows, "ana")

    saved = served.store.load().rules
    page.get_by_role("button", name="Remove").click()
    expect(page.locator("#tabs .badge")).to_have_text("4")
    page.get_by_role("button", name="Undo the removal").click()
    expect(page.locator("#tabs .badge")).to_have_text("2")
    assert served.store.load().rules == saved


def test_the_queue_follows_a_file_and_keeps_what_was_typed(browse, console, tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "RETRY_SECONDS", 0.1)
    served, file = console([]), tmp_path / "alerts.jsonl"
    file.write_text(json_line(lead(1)) + json_line(lead(2)))
    follow_files(served.sources, None, [file])
    page = browse(served.url)
    press(page, "x")
    page.locator("#judge").get_by_label("Note").fill("half a thou")
    news = [
        lead(500),
        lead(2, "other.example", revision=2),
        lead(2),
        lead(1, merged_into=id_of(2), revision=2),
    ]
    with file.open("a") as appended:
        appended.writelines(map(json_line, news))
    expect_listed(page, [500, 2])
    expect(page.locator(f"{VIEW} h2")).to_contain_text("thing 2 with other.example")
    expect(page.locator("#judge").get_by_label("Note")).to_have_value("half a thou")
    expect(page.locator("#judge").get_by_label("Note")).to_be_focused()
    expect(page.locator("#leads :checked")).to_have_value(id_of(2))
    moved = file.rename(tmp_path / "moved")
    expect(page.get_by_role("alert")).to_contain_text("may be out of date")
    moved.rename(file)
    expect(page.get_by_role("alert")).to_have_count(0)
    served.store.path.write_text("{half")
    expect(page.get_by_role("alert")).to_contain_text("Cannot read the verdicts")
    expect_listed(page, [500, 2])


def test_every_alert_is_on_a_page_and_a_malformed_one_harms_no_other(browse, console):
    served = console([*map(lead, range(130)), lead(700, crowd={"common": "source"})])
    served.sources.add([Revision.of(lead(701, activities=7))])
    page = browse(served.url)
    expect(page.locator(VIEW)).to_contain_text("not as rarepath wrote it")
    first = listed(page)
    page.get_by_role("link", name="Next").click()
    expect(page.locator("#pages")).to_contain_text("Page 2 of 2")
    assert first + listed(page) == [700, *range(129, -1, -1)]


def test_health_shows_sensors_and_days_against_the_budget(browse, console):
    served = console(map(lead, (1, 2, 3, 4, 999)))  # four begin on the second day
    served.sources.detector_health = Health(
        {"Lag": "7 messages"}, {"<b>gate": START + 86_400}, 2, ["it cannot judge new peers"]
    )
    page = browse(served.url, **PHONE)
    page.get_by_role("link", name="Health").click()
    for text in ("7 messages", "<b>gate", "2026-01-13 00:00", "It cannot judge new peers."):
        expect(page.locator("main")).to_contain_text(text)
    expect(page.locator("figcaption")).to_contain_text(
        "They average 2.5 a day over 2 calendar days"
    )
    assert page.locator(".canvas .flagged").get_attribute("d").count("M") == 1
    assert page.evaluate(FITS)
    page.get_by_role("link", name="Queue").click()
    served.sources.detector_health = Health(
        last_records={"gate": time.time()}, warnings=["no worker"]
    )
    expect(page.locator(".alarm")).to_have_text("1")


def test_a_host_that_only_serves_is_no_peer_and_a_peer_is_found_by_its_address(console, tmp_path):
    recorder = Recorder(tmp_path / "history")
    recorder.add(identify(traffic.flows().filter(src_ip=traffic.SERVER).head(3), ()))
    recorder.add(identify(traffic.flows().filter(dst_ip=traffic.SECOND), ()))
    recorder.flush()
    served = console([], tmp_path / "history")
    for name, title, total in [
        (traffic.SECOND, "Host", "1 connection,"),
        ("203.0.113.9", "Peer", "3 connections,"),
        ("203.0.113.0/24", "Peer", "3 connections,"),
        ("rop.example", "Peer", "holds no traffic"),
    ]:
        page = ask(served.base, f"/about?name={name}", Authorization=f"Bearer {served.token}").text
        assert (f"<b>{title}</b>" in page, total in page) == (True, True), name
