"""Stored verdicts are shown again, and can be taken back. A saved clip is the span that was chosen."""

from datetime import datetime

import av
import pytest
from gestures import give_verdict, on_device, press, search, seconds
from playwright.sync_api import expect
from rig import later


def stored(daemon, text):
    return [sample["verdict"] for sample in daemon.samples() if sample["text"] == text]


def test_a_correction_is_shown_again_until_it_is_withdrawn(page, daemon):
    text = "a round red ball"
    page.goto(daemon.url)
    moment = search(page, text)["moments"][0]
    card, viewer = page.locator("#moments .card").first, page.locator("#search-viewer")
    end = page.get_by_role("slider", name="End", exact=True)
    found, corrected = (f"{round(seconds(moment['start'], moment['end']) + more, 1):g} s" for more in (0, 5))
    end.press("PageUp")
    give_verdict(page, daemon, "Save correction")
    expect(card).to_contain_text(corrected)

    page.reload()
    expect(card).to_contain_text("corrected")
    expect(card).to_contain_text(corrected)
    end.press("ArrowLeft")
    press(viewer, "Discard changes")
    expect(viewer.locator(".ends")).to_contain_text(f"· {corrected}")
    assert stored(daemon, text) == ["corrected"]
    press(viewer, "Withdraw")
    expect(card).not_to_contain_text("corrected")
    expect(viewer.locator(".ends")).to_contain_text(f"· {found}")
    assert stored(daemon, text) == []


def test_a_missed_mark_is_moved_listed_and_withdrawn(page, daemon):
    text = "a purple tractor"
    page.goto(daemon.url)
    search(page, text, "lawn")
    page.get_by_role("slider", name="lawn").press("Enter")
    give_verdict(page, daemon, "Mark as missed")

    page.reload()
    page.locator("#other-verdicts").get_by_role("button", name="Play missed").click()
    expect(page.get_by_role("button", name="Mark as missed")).to_have_attribute("aria-pressed", "true")
    for name in ("End", "Start"):
        page.get_by_role("slider", name=name, exact=True).press("PageUp")
    moved = give_verdict(page, daemon, "Mark as missed")
    assert stored(daemon, text) == ["missed"]

    page.get_by_role("link", name="Verdicts").click()
    page.get_by_label("Filter").fill("Tractor")
    rows = page.get_by_role("list", name="Verdicts").get_by_role("listitem")
    expect(rows).to_contain_text([on_device(moved["start"])])
    rows.get_by_role("button", name="Withdraw").click()
    press(page.get_by_role("alertdialog"), "Withdraw")
    expect(rows.get_by_role("button")).to_have_count(0)
    assert stored(daemon, text) == []


def test_a_saved_clip_is_the_chosen_span_under_its_time(page, daemon):
    def save():
        with page.expect_download() as download:
            press(page, "Save clip")
        with av.open(str(download.value.path())) as container:
            middles = [frame.to_ndarray(format="rgb24")[112, 112] for frame in container.decode(video=0)]
        stamp = download.value.suggested_filename.removeprefix("yard-").removesuffix(".mp4")
        return datetime.strptime(stamp, "%Y-%m-%dT%H%M%S%z"), [red > green for red, green, _ in middles]

    def whole_second(time):
        return datetime.fromisoformat(time).replace(microsecond=0)

    page.goto(daemon.url)
    moment = search(page, "a ball that is red")["moments"][0]
    named, has_ball = save()
    assert named == whole_second(moment["start"])
    assert len(has_ball) == pytest.approx(2 * seconds(moment["start"], moment["end"]), abs=0.5)
    assert sum(has_ball) >= len(has_ball) - 2

    for name, key, times in (("Start", "ArrowLeft", 6), ("End", "ArrowLeft", 2)):
        for _ in range(times):
            page.get_by_role("slider", name=name, exact=True).press(key)
    assert save() == (whole_second(later(moment["start"], -3)), [False] * 6 + has_ball[:-2])
