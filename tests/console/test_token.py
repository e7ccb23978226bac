from playwright.sync_api import expect
from rig import BALL, TOKEN


def test_the_console_asks_for_the_token_once_and_can_forget_it(page, locked_daemon):
    def give(token):
        dialog.get_by_label("Token").fill(token)
        dialog.get_by_role("button", name="Unlock").click()

    page.goto(locked_daemon.url)
    dialog = page.get_by_role("dialog", name="This device needs its token")
    give("not-the-right-token")
    expect(dialog).to_contain_text("did not accept")
    expect(page.get_by_role("searchbox")).to_be_hidden()
    give(TOKEN)
    expect(page.get_by_role("searchbox")).to_be_visible()

    page.reload()
    page.get_by_role("searchbox").fill(BALL)
    page.keyboard.press("Enter")
    expect(page.locator("#moments img").first).to_have_js_property("naturalWidth", 224)

    page.get_by_role("link", name="Health").click()
    page.get_by_role("button", name="Forget the token").click()
    expect(dialog).to_be_visible()
    assert page.evaluate("localStorage.length") == 0
