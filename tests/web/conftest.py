from contextlib import ExitStack

import pytest

from tests.web import browsing, serving, traffic


@pytest.fixture(scope="module")
def browser():
    with browsing.chromium() as browser:
        yield browser


@pytest.fixture
def console(tmp_path):
    """Starts a console on the given alerts."""
    with ExitStack() as stack:
        yield lambda *given, **more: stack.enter_context(
            serving.in_thread(tmp_path, *given, **more)
        )


@pytest.fixture
def browse(browser, console):
    """Opens a page. It depends on `console` so that pages are closed before their server is."""
    with browsing.pages(browser) as open_page:
        yield open_page


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    return traffic.recorded(tmp_path_factory.mktemp("web") / "history")
