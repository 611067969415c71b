"""`rarepath demo --serve`, in Chromium: the evidence agrees with what the attacker did."""

import re
from itertools import pairwise

from playwright.sync_api import expect

from tests.marks import long
from tests.web.browsing import ROWS, VIEW
from tests.web.serving import as_command


@long
def test_the_demo_s_console_leads_from_the_intrusion_to_each_hop(browse):
    with as_command("demo", "--serve") as url, browse(url) as page:

        def open_first(kind):
            page.get_by_label("Kind").select_option(kind)
            expect(page.locator(f"{VIEW} .kicker")).to_contain_text(kind, ignore_case=True)

        expect(page.locator(ROWS).first).to_contain_text("Intrusion")
        open_first("scan")
        assert re.search(r"\(\d[\d.]* min\)", page.locator(f"{VIEW} .kicker").inner_text())
        open_first("lateral")
        path = page.locator(f"{VIEW} .chain a").all_inner_texts()
        ends = page.get_by_role("region", name="Sample connections").locator("td > a")
        sampled = ends.all_inner_texts()
        assert set(zip(sampled[::2], sampled[1::2], strict=True)) == set(pairwise(path))
        page.locator(f"{VIEW} .chain a").last.click()
        callers = page.get_by_role("region", name="It was contacted by")
        expect(callers.locator("tr.named")).to_contain_text(path[-2])
        expect(page.locator(f"{VIEW} h2")).to_contain_text("Role: server on tcp/445")
