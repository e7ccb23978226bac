"""What the tests of several pages do and read in the console."""

from datetime import datetime
from zoneinfo import ZoneInfo

from rig import TIME_ZONE

HOSTILE = "<img src=x id=planted onerror=alert(1)>"
PHONE = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True}


def press(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def search(page, text, camera="yard"):
    """Gives the daemon's answer."""
    press(page.get_by_role("search"), camera)
    page.get_by_role("searchbox").fill(text)
    with page.expect_response("**/api/query") as reply:
        page.keyboard.press("Enter")
    return reply.value.json()


def give_verdict(page, daemon, label, scope=None):
    """Gives the sample that the daemon has stored."""
    with page.expect_response("**/api/feedback") as reply:
        press(scope or page, label)
    assert reply.value.ok, reply.value.text()
    return next(sample for sample in daemon.samples() if sample["id"] == reply.value.json()["sample_id"])


def seconds(start, end):
    return (datetime.fromisoformat(end) - datetime.fromisoformat(start)).total_seconds()


def on_device(time, form="%H:%M:%S"):
    return datetime.fromisoformat(time).astimezone(ZoneInfo(TIME_ZONE)).strftime(form)


def fill_time(scope, label, time):
    # A date field drops seconds that are zero.
    scope.get_by_label(label, exact=True).fill(on_device(time, "%Y-%m-%dT%H:%M:%S").removesuffix(":00"))


def middle(locator):
    locator.scroll_into_view_if_needed()
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def pixels_a_second(page):
    start, end = (page.get_by_role("slider", name=name, exact=True) for name in ("Start", "End"))
    return (
        page.locator(".strip").bounding_box()["width"] / float(end.get_attribute("aria-valuemax")),
        start,
        end,
    )
