"""Signing in, what each role sees, and the audit page."""

import signal

import pytest
from playwright.sync_api import expect
from rig import BALL, TOKEN, wait_for

ROLES = {"val": "viewer", "otto": "operator", "ada": "admin"}


def token(user):
    return f"the-test-token-of-{user}"


def employ(daemon, roles):
    """Makes these the daemon's users."""
    daemon.configure()
    with (daemon.folder / "serve.toml").open("a") as settings:
        for user, role in roles.items():
            (daemon.folder / f"{user}.token").write_text(token(user))
            settings.write(f'[users.{user}]\nrole = "{role}"\ntoken_file = "{user}.token"\n')

    def role_of(user):
        reply = daemon.http.get(f"{daemon.url}/api/me", headers={"Authorization": f"Bearer {token(user)}"})
        return reply.json().get("role")

    daemon.process.send_signal(signal.SIGHUP)
    wait_for(lambda: all(role_of(user) == roles.get(user) for user in ROLES))


@pytest.fixture
def staffed(locked_daemon):
    employ(locked_daemon, ROLES)
    return locked_daemon


def sign_in(page, given):
    dialog = page.get_by_role("dialog", name="Sign in")
    dialog.get_by_label("Token").fill(given)
    dialog.get_by_role("button", name="Sign in").click()
    return dialog


def tab(page, name):
    return page.get_by_role("navigation").get_by_role("link", name=name)


def test_the_console_asks_for_a_token_once_and_signs_out_in_every_tab(page, locked_daemon):
    page.goto(locked_daemon.url)
    dialog = sign_in(page, "not-the-right-token")
    expect(dialog).to_contain_text("did not accept")
    expect(page.get_by_role("searchbox")).to_be_hidden()
    sign_in(page, TOKEN)
    expect(page.get_by_role("searchbox")).to_be_visible()

    page.reload()
    page.get_by_role("searchbox").fill(BALL)
    page.keyboard.press("Enter")
    expect(page.locator("#moments img").first).to_have_js_property("naturalWidth", 224)

    other = page.context.new_page()
    other.goto(locked_daemon.url)
    other.get_by_role("button", name="Sign out").click()
    expect(other.get_by_role("dialog", name="Sign in")).to_be_visible()
    expect(dialog).to_be_visible()
    expect(page.locator("#moments img")).to_have_count(0)
    assert page.evaluate("localStorage.length") == 0


def test_a_viewer_searches_and_plays_and_is_offered_nothing_else(page, staffed):
    refused = []
    page.on("response", lambda response: response.status == 403 and refused.append(response.url))
    page.goto(f"{staffed.url}/#audit")
    sign_in(page, token("val"))
    expect(page.locator("#user")).to_contain_text("val viewer")
    expect(page.get_by_text("That page needs the role admin")).to_be_visible()
    for name in ("Watches", "Review", "Verdicts", "Privacy", "Audit"):
        expect(tab(page, name)).to_be_hidden()

    page.goto(f"{staffed.url}/#search?text={BALL}&camera=yard")
    expect(page.get_by_role("button", name="More context")).to_be_visible()
    page.wait_for_function("() => document.querySelector('#search-viewer video')?.src")
    for name in ("Right", "Wrong", "Hold…", "Watch for this", "Export"):
        expect(page.get_by_role("button", name=name)).to_have_count(0)
    tab(page, "Health").click()
    expect(page.get_by_role("heading", name="yard")).to_be_visible()
    expect(page.get_by_role("button", name="Pause")).to_have_count(0)
    assert refused == []

    employ(staffed, {"val": "operator"})
    expect(tab(page, "Watches")).to_be_visible()
    employ(staffed, {})
    expect(page.get_by_role("dialog", name="Sign in")).to_be_visible()


def test_an_operators_hold_and_refusal_reach_the_admins_audit_page(page, staffed):
    note = "<img src=x> the till"
    headers = {"Authorization": f"Bearer {token('otto')}"}
    hold = {"cameras": ["yard"], **staffed.span("yard", 1, 2), "note": note}
    assert staffed.http.post(f"{staffed.url}/api/hold/till/set", json=hold, headers=headers).ok
    page.goto(f"{staffed.url}/#privacy")
    sign_in(page, token("otto"))
    page.get_by_role("button", name="Release till").click()
    expect(page.get_by_role("button", name="Erase…")).to_be_hidden()
    page.get_by_role("alertdialog").get_by_role("button", name="Release").click()
    expect(page.get_by_text("Released till.")).to_be_visible()

    # As if the role had been lowered a moment ago.
    tab(page, "Health").click()
    page.locator('[aria-label="Pause yard"]').dispatch_event("click")
    expect(page.get_by_text("This needs the role admin, and otto has the role operator.")).to_be_visible()

    page.get_by_role("button", name="Sign out").click()
    sign_in(page, token("ada"))
    tab(page, "Audit").click()
    page.get_by_role("searchbox", name="Who").fill("otto")
    entries = page.get_by_role("list", name="Audit log").get_by_role("listitem")
    expect(entries).to_contain_text(["otto: Pause yard", "otto: Release the hold till", note])
    expect(entries.locator(".badge")).to_have_text(["refused", "done", "done"])

    for _ in range(50):
        assert staffed.http.get(f"{staffed.url}/api/audit", headers=headers).status_code == 403
    page.get_by_role("button", name="Earlier entries").click()
    expect(entries).to_have_count(3)
    page.get_by_role("combobox", name="What").select_option("Holds")
    expect(entries).to_have_count(2)
