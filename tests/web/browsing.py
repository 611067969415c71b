"""Chromium, for pages that may log no error and load nothing from elsewhere."""

import os
import shutil
import subprocess
from contextlib import ExitStack, contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

PHONE = {"viewport": {"width": 360, "height": 740}}
ROWS, VIEW = ".lists li[data-id]:visible", "article:visible"
FITS = "document.documentElement.scrollWidth <= innerWidth"
PATIENCE = 15_000  # milliseconds, for a busy machine


def installed(*names):
    path = next(filter(None, map(shutil.which, names)), None)
    return path or (pytest.fail if os.environ.get("CI") else pytest.skip)(f"no {names[0]}")


@contextmanager
def chromium():
    path = installed("chromium", "chromium-browser")
    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@contextmanager
def pages(browser):
    """Gives a function that opens an address, each time as another user."""
    faults = []

    def open_page(address, **options):
        own = address.partition("#")[0] if address[:5] == "file:" else address.rpartition("/")[0]
        page = stack.enter_context(browser.new_page(**options))
        page.on("request", lambda asked: asked.url.startswith(own) or faults.append(asked.url))
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.goto(address)
        return page

    with ExitStack() as stack:
        yield open_page
    # Chromium logs each page that the console refuses or does not find, which tests ask for.
    assert [text for text in faults if "responded with a status of 4" not in text] == []


def listed(page):
    ids = page.locator(ROWS).evaluate_all("rows => rows.map(row => row.dataset.id)")
    return [int(id, 16) for id in ids]


def expect_listed(page, numbers):
    """The console's list follows a moment after the keys."""
    expect(page.locator(f"{ROWS} .text")).to_contain_text([f"thing {n} " for n in numbers])
    expect(page.locator(ROWS)).to_have_count(len(numbers))


def press(page, keys):
    for key in keys.split():
        page.keyboard.press(key)


def printed(page):
    """The text of the page as a PDF, and its number of sheets."""
    command = [installed("pdftotext"), "-", "-"]
    text = subprocess.run(
        command, input=page.pdf(), capture_output=True, check=True
    ).stdout.decode()
    return " ".join(text.split()), text.count("\f")


def contrast(element):
    """Of its text on its own background, as WCAG 2 defines it."""

    def luminance(colour):
        parts = [int(part) / 255 for part in colour.removeprefix("rgb(")[:-1].split(",")]
        r, g, b = (p / 12.92 if p <= 0.04045 else ((p + 0.055) / 1.055) ** 2.4 for p in parts)
        return 0.2126 * r + 0.7152 * g + 0.0722 * b

    colours = element.evaluate(
        "e => [getComputedStyle(e).color, getComputedStyle(e).backgroundColor]"
    )
    darker, lighter = sorted(map(luminance, colours))
    return (lighter + 0.05) / (darker + 0.05)
