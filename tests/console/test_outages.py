"""The console while the device, its camera or its caption server fails, and with imported footage."""

import re
from contextlib import ExitStack

import pytest
from gestures import PHONE, fill_time, give_verdict, middle, on_device, press, search
from live_site import IMPORTED_AT, LiveSite, hung
from playwright.sync_api import expect
from rig import BALL, Broker, later, wait_for


@pytest.fixture(scope="module")
def shared_site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("live")
    with ExitStack() as stack:
        yield LiveSite(folder, Broker(folder, stack), stack)


@pytest.fixture
def site(shared_site):
    return shared_site.run(has_token=False)


def tile(page, camera):
    return page.locator("#cameras > li").filter(has=page.get_by_role("heading", name=camera, exact=True))


def test_a_hung_device_is_noticed_and_the_page_goes_on_when_it_wakes(page, site):
    alert, outcome = page.get_by_role("alert"), page.locator("#search-outcome")
    page.goto(f"{site.url}/#health")
    expect(tile(page, "gate")).to_contain_text("streaming")
    page.get_by_role("link", name="Search").click()
    with hung(site.process):
        page.get_by_role("searchbox").fill(BALL)
        page.keyboard.press("Enter")
        expect(alert).to_contain_text("The device has not answered since")
        expect(outcome).to_contain_text("The device does not answer")
        page.get_by_role("link", name="Health").click()
        expect(tile(page, "gate")).to_contain_text("unknown")
        expect(page.locator("body")).not_to_contain_text("streaming", use_inner_text=True)
        page.go_back()
    expect(outcome).to_contain_text("moment")
    expect(alert).to_be_empty()
    expect(page.locator("#device-state")).to_have_text("1 camera streaming")


def test_play_works_again_after_a_restart(page, site):
    page.goto(site.url)
    search(page, BALL, "lawn")
    viewer = page.locator("#search-viewer")
    expect(viewer.locator(".film img")).to_have_count(7)
    expect(viewer.get_by_role("img", name="Probability")).to_be_visible()
    site.stop()
    press(viewer, "Play")
    expect(viewer.locator(".message")).to_contain_text("The device does not answer")
    press(viewer, "Right")
    expect(viewer).to_contain_text("may or may not have been done")
    site.run(has_token=False)
    expect(viewer.locator(".message")).to_be_hidden()
    press(viewer, "Play")
    expect(viewer.locator("video")).to_have_js_property("videoWidth", 224)


def test_a_camera_that_stalls_drops_or_is_covered_is_in_sight_while_that_lasts(new_page, site):
    page = new_page(**PHONE)
    problems = page.get_by_role("list", name="Problems")
    page.goto(f"{site.url}/#health")
    with hung(site.gate.process):
        expect(tile(page, "gate")).to_contain_text("stalled")
        page.locator("#models > li").last.scroll_into_view_if_needed()
        expect(problems).to_be_in_viewport(ratio=1)
    expect(problems).to_be_hidden()

    site.gate.unplug()
    expect(tile(page, "gate")).to_contain_text("down")
    (problem,) = site.get("status")["problems"]
    for name in ("Watches", "Privacy", "Search"):
        page.get_by_role("link", name=name).click()
        expect(problems).to_contain_text(problem["next_step"], ignore_case=True)
    site.gate.plug_in(is_covered=True)
    expect(page.locator("#device-state")).to_have_text("1 camera obscured")
    expect(problems).to_contain_text("lens")
    site.gate.unplug()
    site.gate.plug_in()
    expect(problems).to_be_hidden()
    search(page, "a yellow bus", "gate")
    expect(page.locator("#search-outcome")).to_have_text("No match in what could be searched")
    for reason in ("stream stalled", "camera down", "picture covered, dark or blank"):
        expect(page.locator("#summary")).to_contain_text(f"{reason} on gate")


def test_a_double_click_pauses_and_no_message_outlives_the_pause(page, site):
    page.goto(f"{site.url}/#health")
    page.mouse.click(*middle(page.get_by_role("button", name="Pause gate")))
    expect(tile(page, "gate")).to_contain_text("It records nothing")
    resume = page.get_by_role("button", name="Resume gate")
    expect(resume).to_be_enabled()
    page.mouse.move(*middle(resume))
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    assert resume.is_enabled()
    assert site.get("status")["cameras"]["gate"]["state"] == "paused"
    site.post("camera/gate/set", {"paused": False})
    expect(tile(page, "gate")).to_contain_text("streaming")
    expect(page.locator("body")).not_to_contain_text("records nothing")


def test_a_caption_server_that_hangs_costs_only_the_captions(page, site):
    site.captioner.hold(after=1)
    page.goto(f"{site.url}/#describe?camera=lawn&order=times-first")
    account = page.locator("#describe-account")
    expect(account).to_contain_text(re.compile("No caption for 2 of 3 events: .*did not answer in time"))
    site.captioner.reset()
    press(page, "Describe")
    expect(page.locator("#described")).to_contain_text("a green ball")
    expect(account).not_to_contain_text("No caption")


def test_an_import_is_found_by_its_year_and_cannot_be_watched(page, site):
    page.goto(site.url)
    lane = page.locator(".lane").filter(has_text="old-recorder")
    lane.get_by_role("button", name="Zoom in to 20 s").click()
    expect(page.locator(".timeline .heading")).to_contain_text(re.compile(r"^Fri.*2024, 22:00:00 . 22:00:30"))
    assert lane.locator(".footage").bounding_box()["width"] > 200

    search(page, BALL, "old-recorder")
    expect(page.locator("#moments .card").first).to_contain_text("2024")
    press(page, "Watch for this")
    dialog = page.get_by_role("dialog")
    expect(dialog.locator(".chip")).to_have_text(["All cameras", "gate", "lawn"])
    expect(dialog).to_contain_text("can be watched: old-recorder")
    press(dialog, "Cancel")

    page.get_by_role("link", name="Health").click()
    wanted = site.get("status")["stored"]["old-recorder"]["wanted_index_days"]
    expect(tile(page, "old-recorder")).to_contain_text(f"{wanted:g} days")


def test_an_erasure_names_every_camera_and_spares_the_verdicts_of_another_search(page, new_page, site):
    page.goto(f"{site.url}/#search?text={BALL}")
    cards = page.locator("#moments .card")
    expect(cards.filter(has_text="old-recorder")).to_have_count(1)

    other = new_page()
    other.goto(f"{site.url}/#privacy")
    form, question = other.get_by_role("form", name="Erase footage"), other.get_by_role("alertdialog")
    expect(form.locator(".chip")).to_have_text(["All cameras", "gate", "lawn", "old-recorder"])
    fill_time(form, "From", IMPORTED_AT)
    fill_time(form, "To", later(IMPORTED_AT, 20))
    press(form, "Erase…")
    expect(question).to_contain_text(re.compile(f"gate, lawn, old-recorder .*2024, {on_device(IMPORTED_AT)}"))
    press(question, "Erase for good")
    expect(form).to_contain_text("added up over 3 cameras")
    wait_for(lambda: site.footage("old-recorder")["gaps"])

    cards.filter(has_text="lawn").first.click()
    assert give_verdict(page, site, "Wrong")["camera"] == "lawn"
    cards.filter(has_text="old-recorder").click()
    press(page, "Wrong")
    expect(page.locator("#search-viewer .outcome.passing")).to_contain_text("erased")
