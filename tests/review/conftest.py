"""A real browser for the review page."""

import shutil

import pytest


@pytest.fixture
def without_plots(monkeypatch):
    """Drawing them takes most of a small report's time."""
    monkeypatch.setattr("keras_curriculum.review.page.report._figures", lambda *_: [])


@pytest.fixture
def only_suspects(monkeypatch):
    """The first queue is then the ranking itself, without random examples."""
    monkeypatch.setattr("keras_curriculum.review.page.queues.with_random", lambda _, queue: queue)


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if (chromium := shutil.which("chromium") or shutil.which("google-chrome")) is None:
        pytest.skip("needs Chromium on the PATH")
    with playwright.sync_playwright() as driver:
        launched = driver.chromium.launch(executable_path=chromium, args=["--disable-quic"])
        yield launched
        launched.close()


@pytest.fixture
def open_page(browser):
    """Opens pages in tabs that share their storage. None may fail or make a request."""
    context, problems = browser.new_context(viewport={"width": 1300, "height": 900}), []
    context.set_default_timeout(10_000)

    def open_in_new_tab(path, before_loading=""):
        page = context.new_page()
        page.add_init_script(before_loading)
        own = (path.as_uri(), "data:", "blob:")
        page.on("request", lambda request: request.url.startswith(own) or problems.append(request))
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda message: message.type != "error" or problems.append(message))
        page.goto(path.as_uri())
        return page

    yield open_in_new_tab
    context.close()
    assert not problems
