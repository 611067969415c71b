"""What only the one-file report does, as Chromium shows it."""

import csv
import json
import re
import shlex

import polars as pl
import pytest
from playwright.sync_api import expect

from pipeline.detector.embedded import Detector
from pipeline.detector.settings import DetectorSettings
from pipeline.local.report import RunReport
from pipeline.web import report as reports
from pipeline.web.report import Report, Table
from tests.alerts import scenes
from tests.cli.commands import call
from tests.web.browsing import ROWS, VIEW, listed
from tests.web.leads import id_of, lead
from tests.web.serving import as_command


def written(tmp_path, alerts, ranked=False, **more):
    report = Report(ranked=ranked)
    report.add_alerts(alerts)
    report.write(tmp_path / "report.html", "Some", **more)
    return (tmp_path / "report.html").as_uri()


def test_a_run_s_report_and_its_console_show_its_alerts_and_hosts(browse, tmp_path):
    log, model = scenes.on_disk(tmp_path, scenes.traffic())
    report = tmp_path / "report.html"
    done = call("detect", log, "--model", model, "--save", model, "--report", report)
    alerts = scenes.latest(scenes.parsed(done.stdout))
    alerts = [alert for alert in alerts if "merged_into" not in alert["rarepath"]]
    beacon = next(alert for alert in alerts if alert["rule"]["name"] == "beacon")
    host, peer = beacon["host"]["ip"][0], beacon["destination"]["ip"]
    made = len(scenes.traffic().filter(src_ip=host, dst_ip=peer))

    def check(page):
        assert sorted(listed(page)) == sorted(int(a["rarepath"]["alert_id"], 16) for a in alerts)
        page.locator(f'li[data-id="{beacon["rarepath"]["alert_id"]}"]').click()
        expect(page.locator(VIEW)).to_contain_text(beacon["rarepath"]["samples"][0]["id"])
        page.locator(f"{VIEW} .facts a", has_text=host).click()
        cells = page.locator(f"{VIEW} tr.named", has_text=peer).locator("td")
        expect(cells).to_contain_text([peer, "in an alert", "tcp/443", f"{made:,}"])
        return page

    page = check(browse(report.as_uri()))
    expect(page.locator(".legend")).to_contain_text("flagged records")
    page.get_by_role("link", name="Model").click()
    expect(page.locator("#states circle").nth(10)).to_be_visible()
    with as_command("serve", "--model", model) as url, check(browse(url)) as page:
        page.get_by_role("link", name="Health").click()
        expect(page.locator(".tiles")).to_contain_text("days of traffic")
        expect(page.locator("figcaption")).to_contain_text("the budget of")


def test_a_hunt_s_report_says_what_was_left_out_and_its_command_works(browse, tmp_path):
    folder = tmp_path / "Ana's hunt"
    folder.mkdir()
    (log, _), report = scenes.on_disk(folder, scenes.traffic()), folder / "leads.html"
    every = scenes.parsed(call("hunt", log, "--top", 1000).stdout)
    done = call("hunt", log, "--top", 2, "--report", report, "--history", folder / "history")
    best = scenes.parsed(done.stdout)[0]["message"]
    page = browse(report.as_uri())
    left_out = re.search(r"Left out: at least (\d+) weaker", page.locator(".status").inner_text())
    assert 1 <= int(left_out[1]) <= len(every) - 2
    done = call(*shlex.split(page.locator(f"{VIEW} .command").inner_text())[1:])
    assert (done.stdout.startswith("excused"), "warning" in done.stderr) == (True, False)
    again = call("hunt", log, "--allow-list", folder / "allow.json")
    assert best not in [each["message"] for each in scenes.parsed(again.stdout)]
    assert "records by the verdict on " in again.stderr
    with as_command("serve", "--history", folder / "history") as url, browse(url) as page:
        expect(page.locator("#tabs .badge")).to_have_text("1")
        expect(page.locator("#shown")).to_contain_text(f"left out at least {left_out[1]} more")


def test_hosts_are_filtered_and_the_one_searched_for_comes_first(browse, tmp_path):
    page = browse(written(tmp_path, [lead(3), lead(8), lead(9)]))  # the chain has 4 more hosts
    page.get_by_role("link", name="Hosts").click()
    expect(page.locator("#shown")).to_have_text("7 hosts.")
    page.get_by_label("Kind").select_option("beacon")
    expect(page.locator("#shown")).to_have_text("1 of 7 hosts.")
    expect(page.locator(f"{VIEW} h2")).to_have_text("10.0.0.8")
    page.get_by_label("Kind").select_option("")
    page.get_by_role("searchbox").fill("10.0.9.3")
    expect(page.locator("#shown")).to_have_text("5 of 7 hosts.")
    expect(page.locator(f"{ROWS} b").first).to_have_text("10.0.9.3")
    expect(page.locator(f"{VIEW} h2")).to_have_text("10.0.9.3")


def test_the_most_urgent_leads_are_kept_and_read_without_scripts(browse, tmp_path, monkeypatch):
    monkeypatch.setattr(reports, "LEADS", 8)
    page = browse(written(tmp_path, map(lead, range(11))), java_script_enabled=False)
    expect(page.locator('article[data-tab="leads"]:visible')).to_have_count(8)
    expect(page.locator("article").first).to_contain_text("thing 10 ")
    expect(page.locator(".status")).to_contain_text("Left out: 3 weaker leads")


def test_leads_keep_a_given_order_and_merged_ones_go(browse, tmp_path):
    alerts = [lead(2), lead(9), lead(5), lead(9, merged_into=id_of(2))]
    table = Table("Accuracy", ["a"], [["<b>0.99"]])
    page = browse(written(tmp_path, alerts, ranked=True, tables=[table]))
    assert listed(page) == [2, 5]
    expect(page.locator(".totals dd")).to_have_text("2")
    expect(page.locator(".figures td")).to_have_text("<b>0.99")


def test_text_from_records_stays_text(browse, tmp_path):
    hostile = {name: pl.lit(scenes.HOSTILE) for name in ("id", "service")}
    log, model = scenes.on_disk(tmp_path, scenes.traffic().with_columns(**hostile))
    log = log.rename(tmp_path / "<img src=x>.log")
    path, scores = tmp_path / "run.html", tmp_path / "scores.csv"
    done = call("detect", log, "--model", model, "--report", path, "--scores", scores)
    _, *rows = csv.reader(scores.read_text().splitlines())
    assert len([[float(cell) for cell in row] for row in rows]) == len(scenes.traffic())
    page = browse(path.as_uri())
    text = page.locator("main").text_content()
    assert r"<script>x()</script><img src=x>[red]=1+1\x1b[2J\x9b\u202e" in text
    assert page.locator("script, img").count() == 2
    assert (done.stdout + done.stderr + text).replace("\n", "").isprintable()
    embedded = page.locator("script").first.text_content().strip().split("\n")[0]
    assert json.loads(embedded) in scenes.parsed(done.stdout)


def test_a_run_that_scored_nothing_does_not_look_clean(rarepath, browse, tmp_path):
    log, _ = scenes.on_disk(tmp_path, scenes.traffic().head(50))
    rarepath("detect", log, "--report", tmp_path / "empty.html", check=False)
    page = browse((tmp_path / "empty.html").as_uri())
    expect(page.get_by_role("alert")).to_contain_text("says nothing about the traffic")
    expect(page.get_by_role("alert")).to_contain_text("rarepath hunt")
    assert "lead" not in page.locator("body").inner_text()

    clean = Report()
    clean.add_traffic(scenes.scored().records.head(50), 1.0)
    clean.write(tmp_path / "clean.html", "Clean")
    page = browse((tmp_path / "clean.html").as_uri())
    expect(page.locator(".none")).to_have_text("No leads among the 50 records scored.")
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
