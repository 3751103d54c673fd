import shutil
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import pytest
from browsing import settle
from report_runs import copy_of, make_runs

from heatproof.api.reporting import write_report
from heatproof.models.guesses import Guesses
from heatproof.report.rendering import Embedder

# The headless shell opens a page in under half the time.
BROWSERS = ("chromium-headless-shell", "chromium", "chromium-browser", "chrome")
CHROMIUM = next(filter(None, map(shutil.which, BROWSERS)), None)
QUIET = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]
_OPEN = ExitStack()


@pytest.fixture(scope="session")
def runs(tmp_path_factory):
    """Run folders by name. Their data is gone; a test that changes one takes a copy."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("heatproof.session.with_models.check_guesses", lambda *_: Guesses())
        return make_runs(tmp_path_factory.mktemp("runs"))


@pytest.fixture
def no_charts(monkeypatch):
    """Drawing them is most of a report's time."""
    monkeypatch.setattr(Embedder, "svg", lambda self, chart, brief=False: "")


@pytest.fixture
def summary(runs):
    return runs["audit"].summary()


@cache
def _chromium():
    playwright = pytest.importorskip("playwright.sync_api")
    if CHROMIUM is None:
        pytest.skip("no chromium on PATH")
    driver = _OPEN.enter_context(playwright.sync_playwright())
    return _OPEN.enter_context(driver.chromium.launch(executable_path=CHROMIUM, args=QUIET))


@pytest.hookimpl(trylast=True)
def pytest_runtest_teardown(nextitem):
    """One browser serves this folder. Its event loop must not run under the tests of others."""
    if nextitem is None or nextitem.path.parent != Path(__file__).parent:
        _OPEN.close()
        _chromium.cache_clear()


@pytest.fixture(scope="module")
def browser():
    return _chromium()


@pytest.fixture(scope="session")
def reports(runs, tmp_path_factory):
    """The report of a run by its name, written once: `reports("audit", no_images=True)`."""

    @cache
    def report(name, **options):
        return write_report(copy_of(runs[name], tmp_path_factory.mktemp("page") / "run"), **options)

    return report


@pytest.fixture
def visit(browser):
    """Opens a report. Every test ends by checking that it logged nothing and fetched nothing."""
    page, complaints, requests = browser.new_page(), [], []
    page.set_default_timeout(20_000)
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(str(error)))
    page.on("request", lambda request: requests.append(request))

    def go(path, fragment=""):
        page.goto(path.as_uri() + fragment)
        settle(page)
        return page

    yield go
    page.close()
    assert complaints == []
    fetched = [one for one in requests if not one.url.startswith(("data:", "blob:"))]
    assert {(one.url[:5], one.resource_type) for one in fetched} == {("file:", "document")}


@pytest.fixture
def page(visit, reports):
    return visit(reports("audit"))
