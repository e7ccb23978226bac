"""A page from elsewhere, in the operator's browser, against a daemon that has no token."""

import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

WAYS = {"by-fetch", "by-no-cors", "by-form"}
SET_WATCHES = """async (url) => {
    const target = (name) => `${url}/api/watch/${name}/set`;
    const body = '{"text": "a cat"}';
    const json = {"Content-Type": "application/json"};
    await fetch(target("by-fetch"), {method: "POST", body, headers: json}).catch(() => {});
    await fetch(target("by-no-cors"), {method: "POST", body, mode: "no-cors", referrerPolicy: "no-referrer"})
        .catch(() => {});
    // A plain text form sends name=value, which here is JSON.
    const field = {name: '{"text": "a cat", "id": "', value: '"}'};
    const input = Object.assign(document.createElement("input"), field);
    const form = Object.assign(document.createElement("form"), {method: "POST", enctype: "text/plain"});
    form.action = target("by-form");
    form.append(input);
    document.body.append(form);
    form.submit();
}"""
READ = """(url) => Promise.all(["api/status", "api/questions", "api/events", "metrics", "healthz"].map(
    (path) => fetch(`${url}/${path}`).then((reply) => reply.ok, () => false)))"""


@pytest.fixture(scope="module")
def other_port(tmp_path_factory):
    folder = tmp_path_factory.mktemp("elsewhere")
    (folder / "index.html").write_text("<!doctype html><title>Elsewhere</title><body>")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever).start()
        yield server.server_port
        server.shutdown()


def watches_set_by(page, daemon, url):
    # A browser context that is closed in the middle of a navigation may never close.
    with page.expect_response("**/by-form/set"), page.expect_event("load"):
        page.evaluate(SET_WATCHES, url)
    made = WAYS & daemon.watches().keys()
    for name in made:
        daemon.post(f"watch/{name}/set")
    return made


def test_the_same_scripts_work_from_the_consoles_own_origin(page, daemon):
    page.goto(daemon.url)
    # The health check says 503, as one camera fails.
    assert page.evaluate(READ, daemon.url) == [True, True, True, True, False]
    assert watches_set_by(page, daemon, daemon.url) == WAYS


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"], ids=["same site", "another site"])
def test_another_origin_can_neither_read_nor_change_nor_frame(page, daemon, other_port, host):
    page.goto(f"http://{host}:{other_port}")
    assert not any(page.evaluate(READ, daemon.url))
    frame = """url => new Promise(onload =>
        document.body.append(Object.assign(document.createElement("iframe"), {src: url, onload})))"""
    page.evaluate(frame, daemon.url)
    expect(page.frame_locator("iframe").locator("body")).to_be_attached()
    expect(page.frame_locator("iframe").locator("#search-form")).to_have_count(0)
    assert watches_set_by(page, daemon, daemon.url) == set()


def test_a_name_that_is_rebound_to_the_daemon_gets_nothing(page, daemon):
    url = f"http://rebound.test:{daemon.port}"
    assert page.goto(f"{url}/api/status").status == 403
    assert not any(page.evaluate(READ, url))
    assert watches_set_by(page, daemon, url) == set()
