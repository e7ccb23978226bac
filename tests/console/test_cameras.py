"""Setting a site up from the console, against a real RTSP server. Each test starts with no camera."""

from contextlib import ExitStack

import pytest
from gestures import PHONE, press
from live_site import IMPORTED_AT, Camera
from onvif_recorder import OnvifRecorder
from playwright.sync_api import expect
from rig import BALL, ROOT, Broker, Daemon, free_port


class NewSite(Daemon):
    cameras, states, inference = "", (), f'base_bundle = "{ROOT}/tests/data/tiny-base"'

    def listed(self, name):
        return next(camera for camera in self.get("cameras")["cameras"] if camera["name"] == name)


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def site(tmp_path, stack):
    return NewSite(tmp_path, Broker(tmp_path, stack), stack)


@pytest.fixture
def camera(site, stack):
    camera = Camera(site.folder / "ball.mov", stack)
    camera.plug_in()
    return camera


def tile(page, name):
    return page.locator("#camera-list > li").filter(has=page.get_by_role("heading", name=name, exact=True))


def open_zones(page, name):
    """Gives the dialog, and what turns a place in the picture into one on the screen."""
    expect(tile(page, name).locator("img")).to_have_js_property("naturalWidth", 224)
    press(page, f"Zones of {name}")
    dialog = page.get_by_role("dialog", name=f"Zones of {name}")
    expect(dialog.locator("canvas")).to_have_js_property("width", 224)
    expect(dialog.locator("#zone-picture-outcome")).to_be_empty()

    def on_screen(across, down):
        box = dialog.locator("canvas").bounding_box()
        return box["x"] + across * box["width"], box["y"] + down * box["height"]

    return dialog, on_screen


def test_a_first_start_leads_to_a_camera_whose_zones_a_mouse_and_a_keyboard_draw(page, site, camera):
    def drag(start, end):
        page.mouse.move(*on_screen(*start))
        page.mouse.down()
        page.mouse.move(*on_screen(*end), steps=3)
        page.mouse.up()

    page.goto(site.run(has_token=False).url)
    press(page, "Add your first camera")
    dialog = page.get_by_role("dialog", name="Add a camera")
    page.keyboard.type("back yard")
    dialog.get_by_label("Stream to search").fill(f"rtsp://me:hunter2@127.0.0.1:{camera.port}/typo")
    press(dialog, "Save")
    expect(dialog.get_by_role("status")).to_contain_text("no such stream")
    expect(dialog.get_by_role("status")).to_contain_text("Correct the path")
    assert site.get("cameras")["cameras"] == []
    dialog.get_by_label("Stream to search").fill(f"rtsp://me:hunter2@127.0.0.1:{camera.port}/stream")
    press(dialog, "Test")
    expect(dialog.get_by_role("img")).to_have_js_property("width", 224)
    press(dialog, "Save")
    expect(tile(page, "back-yard")).to_contain_text("streaming")

    dialog, on_screen = open_zones(page, "back-yard")
    drag((0.5, 0.6), (0.1, 0.2))
    page.keyboard.type("side door")
    drag((0.3, 0.4), (0.4, 0.4))
    drag((0.6, 0.6), (0.7, 1.1))
    press(dialog, "Add zone")
    for key in (*"path", "Enter", *["ArrowRight"] * 6, *["Shift+ArrowUp"] * 4):
        page.keyboard.press(key)
    drag((0.8, 0.1), (0.95, 0.3))
    dialog.get_by_label("Zone name").last.fill("Path")
    press(dialog, "Save")
    expect(dialog).to_contain_text("Two zones are named path")
    dialog.get_by_label("Zone Path", exact=True).press("Delete")
    press(dialog, "Save")
    expect(tile(page, "back-yard")).to_contain_text("path, side-door")
    zones = site.listed("back-yard")["zones"]
    assert zones["side-door"] == pytest.approx([0.2, 0.2, 0.7, 1], abs=0.01)
    assert zones["path"] == [0.3, 0.24, 0.6, 0.6]

    press(page, "Edit back-yard")
    dialog = page.get_by_role("dialog", name="Edit back-yard")
    expect(dialog.get_by_label("Stream to search")).to_have_value(f"rtsp://127.0.0.1:{camera.port}/stream")
    expect(dialog.get_by_label("Password")).to_have_value("")
    dialog.get_by_label("Keep its video").select_option("none")
    dialog.get_by_label("Stream to search").fill(f"rtsp://127.0.0.1:{free_port()}/stream")
    press(dialog, "Save")
    expect(dialog).to_contain_text("give its password again")
    dialog.get_by_label("Password").fill("another")
    press(dialog, "Save")
    press(dialog, "Save it anyway")
    expect(tile(page, "back-yard")).to_contain_text("refused the connection")
    edited = site.listed("back-yard")
    assert (edited["settings"]["video"], edited["zones"]) == ("none", zones)

    press(page, "Remove back-yard")
    press(page.get_by_role("alertdialog"), "Remove")
    expect(tile(page, "back-yard")).to_contain_text("has been removed")
    assert site.get("status")["cameras"] == {}


def test_a_recorder_is_found_by_onvif_and_trusted_and_one_of_its_cameras_is_chosen(page, site, camera, stack):
    page.goto(site.run(has_token=False).url)
    press(page, "Add a camera")
    dialog = page.get_by_role("dialog", name="Add a camera")
    dialog.get_by_label("Name", exact=True).fill("till")
    dialog.get_by_label("Its ONVIF address").check()
    dialog.get_by_label("Address", exact=True).fill(OnvifRecorder(camera.port, site.folder, stack).address)
    press(dialog, "Save")
    press(dialog, "Trust this certificate")
    expect(dialog).to_contain_text("This device has 2 cameras")
    dialog.get_by_label("Which of its cameras").select_option(index=1)
    expect(dialog.locator("#camera-source-stream")).to_contain_text("2-sub: H.264, 704")
    expect(dialog).to_contain_text("The camera works")
    press(dialog, "Save")
    expect(tile(page, "till")).to_contain_text("streaming")
    settings, url = site.listed("till")["settings"], f"rtsp://127.0.0.1:{camera.port}/stream"
    assert (settings["source"], settings["video_source"]) == (f"{url}?2-sub", f"{url}?2-main")


def test_a_finger_draws_zones_on_an_import_and_beside_those_of_the_settings_file(new_page, site):
    def draw(name, zone):
        dialog, on_screen = open_zones(page, name)
        for kind, points in (
            ("Start", [(0.1, 0.1)]),
            ("Move", [(0.5, 0.5)]),
            ("Move", [(0.9, 0.9)]),
            ("End", []),
        ):
            touches = [dict(zip("xy", on_screen(*point), strict=True)) for point in points]
            finger.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": touches})
        dialog.get_by_label("Zone name").fill(zone)
        assert dialog.evaluate("dialog => dialog.scrollWidth <= dialog.clientWidth")
        press(dialog, "Save")
        expect(tile(page, name)).to_contain_text(zone)
        assert site.listed(name)["zones"] == {zone: pytest.approx([0.1, 0.1, 0.9, 0.9], abs=0.01)}

    site.cameras = '[cameras.lawn]\nsource = "ball.mov"\nzones = { bench = [0, 0, 0.5, 0.5] }'
    site.momentd("import", "ball.mov", "--camera", "shed", "--start", IMPORTED_AT)
    page = new_page(**PHONE)
    finger = page.context.new_cdp_session(page)
    page.goto(f"{site.run(has_token=False).url}/#cameras")
    expect(tile(page, "lawn")).to_contain_text("It is in the settings file")
    expect(tile(page, "lawn").get_by_role("button")).to_have_text(["Zones"])
    draw("lawn", "pond")
    expect(tile(page, "lawn")).to_contain_text("bench, pond")
    draw("shed", "door")
    expect(tile(page, "shed")).to_contain_text("imports only")

    page.get_by_role("link", name="Search").click()
    press(page.get_by_role("search"), "door")
    page.get_by_role("searchbox").fill(BALL)
    page.keyboard.press("Enter")
    expect(page.locator("#summary")).to_contain_text("20 s indexed without this zone on shed")
