"""The "What happened?" page, with the real event head and a mock of a caption server."""

import re

from gestures import HOSTILE, PHONE, fill_time, on_device, press
from playwright.sync_api import expect
from rig import VISITS, wait_for

CAPTIONS = [f"a {colour} ball" for colour in VISITS]


def open_page(page, daemon, *cameras):
    page.goto(f"{daemon.url}/#describe")
    page.get_by_role("form").get_by_label("Range").select_option(label="All footage")
    for camera in cameras:
        press(page, camera)
    return page.get_by_role("list", name="Events").get_by_role("listitem")


def test_intervals_come_first_and_cancel_keeps_what_is_done(page, daemon, captioner):
    events = daemon.post("describe", {"cameras": ["lawn"], "captions": False})["events"]
    captioner.hold(after=0)
    rows, outcome = open_page(page, daemon, "lawn"), page.locator("#describe-outcome")
    press(page, "Describe")
    expect(outcome).to_have_text("Writing caption 1 of 3…")
    expect(rows).to_contain_text([on_device(event["start"]) for event in events])
    expect(rows).to_contain_text(["Waiting for its caption"] * 3)
    expect(rows.last.locator("img")).to_have_js_property("naturalWidth", 224)
    rows.last.get_by_role("button").click()
    expect(page.locator("#describe-viewer video")).to_have_js_property("videoWidth", 224)

    captioner.hold(after=1)
    expect(rows).to_contain_text([CAPTIONS[0], "Waiting", "Waiting"])
    expect(page.get_by_role("progressbar")).to_have_js_property("position", 1 / 3)
    press(page, "Cancel")
    expect(outcome).to_have_text("3 events")
    expect(rows).to_contain_text([CAPTIONS[0], "No caption", "No caption"])
    expect(page.locator("#describe-account")).to_contain_text(
        "No caption for 2 of 3 events: it was cancelled"
    )
    expect(rows.last.get_by_role("button")).to_have_attribute("aria-current", "true")
    assert daemon.get("jobs")["jobs"] == []

    captioner.reset()
    page.get_by_label("Order").select_option("captions-first")
    with page.expect_request("**/api/describe") as request:
        press(page, "Describe")
    assert request.value.post_data_json["order"] == "captions-first"
    expect(rows).to_contain_text(CAPTIONS)
    expect(page.locator("#describe-account")).to_contain_text("with no gaps · captions by mock")

    with page.expect_response("**/api/query") as reply:
        press(page, f"Find more: {CAPTIONS[0]}")
    assert reply.value.request.post_data_json["verbatim"]
    expect(page.locator("#summary")).to_contain_text(f"Looked for “{CAPTIONS[0]}”")


def test_a_job_that_waits_is_cancelled_at_once_and_a_closed_page_ends_its_own(new_page, daemon, captioner):
    captioner.hold(after=0)
    first, second = new_page(), new_page()
    for page, text in ((first, "Writing caption 1"), (second, "Waiting for another description")):
        open_page(page, daemon, "lawn")
        press(page, "Describe")
        expect(page.locator("#describe-outcome")).to_contain_text(text)
    press(second, "Cancel")
    expect(second.locator("#describe-outcome")).to_have_text("Cancelled")
    first.close()
    wait_for(lambda: not daemon.get("jobs")["jobs"])


def test_it_says_what_it_lacks(page, daemon, captioner):
    def describe(headline):
        press(page, "Describe")
        expect(page.locator("#describe-outcome")).to_have_text(headline)

    rows, account = open_page(page, daemon, "lawn"), page.locator("#describe-account")
    form = page.get_by_role("form", name="What to describe")
    captioner.fault = HOSTILE
    describe("3 events")
    expect(account).to_contain_text(re.compile(f"No captions: .*500.*{re.escape(HOSTILE)}"))
    expect(page.locator("#planted")).to_have_count(0)

    # A hundred events would take long to film.
    page.route(
        "**/api/describe",
        lambda route: route.continue_(post_data=route.request.post_data_json | {"limit": 2}),
    )
    form.get_by_label("Order").select_option(label="Times only")
    describe("The latest 2 events")
    expect(account).not_to_contain_text("No captions")
    expect(account).to_contain_text("Earlier events are left out")
    first = rows.first.locator("strong").inner_text()
    with page.expect_response("**/api/describe") as reply:
        press(account, "Describe the time before")
    (covered,) = reply.value.json()["coverage"]
    assert (covered["start_s"], on_device(covered["end"])) == (0, first)
    expect(rows.first).to_contain_text(on_device(reply.value.json()["events"][0]["start"]))
    expect(account).not_to_contain_text("left out")

    fill_time(form, "To", daemon.span("lawn", 0, 7)["end"])
    describe("No events found")
    expect(rows).to_have_count(0)
    press(form, "lost")
    fill_time(form, "From", daemon.span("lawn", -60, 0)["start"])
    describe("No events found in what could be examined")
    expect(account).to_contain_text(re.compile("Not examined: .* file unreadable"))
    press(form, "lawn")
    describe("No footage in that range")

    for camera in ("lost", "unseen"):
        press(form, camera)
    form.get_by_label("Range").select_option("")
    form.get_by_label("Order").select_option("times-first")
    describe("1 event")
    expect(account).to_contain_text("No captions: Some events have no pictures")


def test_on_a_phone_a_caption_stays_text_and_erasing_drops_it(new_page, daemon, captioner):
    page, captioner.template = new_page(**PHONE), HOSTILE
    rows = open_page(page, daemon, "lawn")
    press(page, "Describe")
    expect(rows).to_contain_text([HOSTILE] * 3)
    expect(page.locator("#planted")).to_have_count(0)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    rows.first.get_by_role("button").first.tap()
    expect(page.get_by_role("dialog").locator("video")).to_have_js_property("videoWidth", 224)
    press(page.get_by_role("dialog"), "Close")

    page.get_by_role("link", name="Privacy").click()
    form = page.get_by_role("form", name="Erase footage")
    press(form, "spare")
    fill_time(form, "From", "2001-01-01T00:00:00Z")
    fill_time(form, "To", "2001-01-01T00:00:01Z")
    press(form, "Erase…")
    press(page.get_by_role("alertdialog"), "Erase for good")
    expect(form).to_contain_text("Erased")
    expect(page.locator("#described li")).to_have_count(0)
