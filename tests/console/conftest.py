import shutil
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect, sync_playwright
from rig import PATIENCE_S, Broker, Daemon

CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    # Each window would otherwise load pages for its address bar, which cost more than the console does.
    "--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup,WebUIOmniboxFullPopup,"
    "PreloadTopChromeWebUI,InitialWebUI,WebUIReloadButton,SpareRendererForSitePerProcess",
    # Every name but these two fails at once, so the browser reaches nothing off this machine.
    "--host-resolver-rules=MAP rebound.test 127.0.0.1, MAP localhost 127.0.0.1, "
    "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]

expect.set_options(timeout=PATIENCE_S * 1000)


@pytest.fixture(scope="session")
def shared_daemon(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    with ExitStack() as stack:
        yield Daemon(folder, Broker(folder, stack), stack)


@pytest.fixture
def daemon(shared_daemon):
    return shared_daemon.run(has_token=False)


@pytest.fixture
def locked_daemon(shared_daemon):
    return shared_daemon.run(has_token=True)


@pytest.fixture
def captioner(daemon):
    """The daemon's caption server. Erasing makes the daemon forget the captions that it has had."""
    daemon.post(
        "erase", {"cameras": ["spare"], "start": "2001-01-01T00:00:00Z", "end": "2001-01-01T00:00:01Z"}
    )
    yield daemon.captioner
    daemon.captioner.reset()


@pytest.fixture(scope="session")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "Chromium is not on PATH: run scripts/packages.sh test"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS)


@pytest.fixture
def new_page(browser):
    """Opens pages, and fails the test if a script throws or the content security policy blocks anything."""
    faults = []

    def open_page(**options):
        context = browser.new_context(timezone_id="America/New_York", reduced_motion="reduce", **options)
        stack.callback(context.close)
        context.set_default_timeout(PATIENCE_S * 1000)
        context.expose_function("reportFault", lambda fault: faults.append(fault))
        context.add_init_script(
            "addEventListener('securitypolicyviolation', e => reportFault(e.violatedDirective))"
        )
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error.stack))
        return page

    with ExitStack() as stack:
        yield open_page
    assert faults == []


@pytest.fixture
def page(new_page):
    return new_page(viewport={"width": 1400, "height": 1000})
