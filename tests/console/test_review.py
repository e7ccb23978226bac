"""The review queue, checked against the samples that the daemon then holds."""

import pytest
from gestures import HOSTILE, PHONE, middle, pixels_a_second, press, seconds
from playwright.sync_api import expect

OPINION = {"teachers": ["a grounder", "a captioner"], "agreement": 0.72}


class Queue:
    """Each label has a text of its own, as the daemon raises no proposal twice."""

    def __init__(self, daemon):
        self.daemon, self.before = daemon, {sample["id"] for sample in daemon.samples()}

    def propose(self, text, camera="lawn", **fields):
        label = {"camera": camera, "text": text, **self.daemon.span(camera, 10, 16)}
        return self.daemon.post("propose", label | OPINION | fields)

    def dispute(self, text, verdict="missed", proposal=None):
        answer = self.daemon.post("query", {"text": text, "verbatim": True, "cameras": ["lawn"]})
        label = {"answer_id": answer["answer_id"], "camera": "lawn", **self.daemon.span("lawn", 10, 16)}
        sample = self.daemon.post("feedback", {**label, "verdict": verdict})["sample_id"]
        return self.daemon.post("propose", {"sample_id": sample, **OPINION, **(proposal or {})})

    def waiting(self):
        return self.daemon.get("reviews")["waiting"]

    def stored(self):
        """The samples since the test began, with their times in seconds into the camera's file."""

        def summary(sample):
            zero = self.daemon.span(sample["camera"], 0, 0)["start"]
            ends = (round(seconds(zero, sample[side]), 2) for side in ("start", "end"))
            return sample["verdict"], sample["labelled_by"], *ends

        return {s["text"]: summary(s) for s in self.daemon.samples() if s["id"] not in self.before}


@pytest.fixture
def queue(daemon):
    yield Queue(daemon)
    for review in daemon.get("reviews")["reviews"]:
        daemon.post("review", {"review_id": review["review_id"], "decision": "delete"})


def side(page, name):
    return page.get_by_role("region", name=name)


def shows(page, name, text):
    expect(side(page, name)).to_contain_text(f"“{text}”")


def test_each_key_decides_one_proposal_and_the_next_follows(page, daemon, queue):
    for text in ("to keep", "to skip", "to reword", "to trim", "to delete"):
        queue.propose(text)
    page.goto(daemon.url)
    page.get_by_role("link", name="Review 5").click()
    shows(page, "Proposal", "to keep")
    expect(side(page, "Original")).to_contain_text("nobody had labelled this")
    expect(page.locator("#review")).to_contain_text("a grounder, a captioner · 72% agreement with each other")
    expect(page.locator(".film img").first).to_have_js_property("naturalWidth", 224)
    page.keyboard.press("2")
    expect(page.locator("#review video")).to_have_js_property("videoWidth", 224)

    page.keyboard.press("Control+k")
    page.keyboard.down("k")
    shows(page, "Proposal", "to skip")
    # With no release between, these are repeats.
    for _ in range(3):
        page.keyboard.down("k")
    page.keyboard.up("k")
    page.keyboard.press("n")
    shows(page, "Proposal", "to reword")
    expect(page.locator("#review-waiting")).to_have_text("4 waiting")

    page.keyboard.press("q")
    page.keyboard.type("discarded")
    page.keyboard.press("Escape")
    shows(page, "Proposal", "to reword")
    page.keyboard.press("q")
    page.keyboard.press("Space")
    page.keyboard.press("Enter")
    page.keyboard.type("kind dogs nap 2")
    page.keyboard.press("Enter")
    shows(page, "Proposal", "to trim")

    page.keyboard.press("s")
    expect(page.get_by_role("slider", name="Start")).to_be_focused()
    for key in ("ArrowRight", "d", "k", "n", "Tab", "ArrowRight", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    shows(page, "Proposal", "to delete")
    page.keyboard.press("D")
    shows(page, "Proposal", "to skip")
    assert queue.stored() == {
        "to keep": ("right", "operator", 10, 16),
        "to skip": ("missed", "model", 10, 16),
        "kind dogs nap 2": ("corrected", "operator", 10, 16),
        "to trim": ("corrected", "operator", 10.5, 17),
    }

    page.get_by_role("link", name="Health").click()
    expect(page.locator("#review-page")).to_be_hidden()
    page.keyboard.press("d")
    page.get_by_role("link", name="Review 1").click()
    shows(page, "Proposal", "to skip")
    press(page, "Keep proposal")
    expect(page.locator("#review")).to_contain_text("Nothing waits")
    expect(page.locator("#review-count")).to_be_empty()
    assert queue.stored()["to skip"] == ("right", "operator", 10, 16)


def test_keep_keeps_the_original_and_one_key_takes_the_proposal(page, daemon, queue):
    for text in ("stays", "yields", "is blended"):
        queue.dispute(text, proposal={"text": f"not what {text}", **daemon.span("lawn", 8, 19)})
    queue.dispute("is denied", "absent", proposal=daemon.span("lawn", 11, 15))
    queue.dispute("is doubted")
    page.goto(f"{daemon.url}/#review")
    shows(page, "Original", "stays")
    expect(page.locator("#review")).to_contain_text("has another query, starts 2 s earlier, ends 3 s later")
    for name in ("Original", "Proposal"):
        press(side(page, name), "Play")
        expect(side(page, name).locator("video")).to_have_js_property("videoWidth", 224)
    page.keyboard.press("k")
    shows(page, "Original", "yields")
    page.keyboard.press("p")
    shows(page, "Original", "is blended")
    page.keyboard.press("Shift+Q")
    side(page, "Proposal").get_by_label("Query").fill("a blend")
    expect(page.get_by_role("button", name="Keep original")).to_be_disabled()
    page.keyboard.press("Enter")

    expect(side(page, "Original")).to_contain_text("Does not happen anywhere here: “is denied”")
    page.keyboard.press("q")
    expect(side(page, "Original")).to_contain_text("it will say that this query does happen")
    page.keyboard.press("Escape")
    page.keyboard.press("k")
    expect(side(page, "Proposal")).to_contain_text("nothing better")
    page.keyboard.press("d")
    expect(page.get_by_role("alertdialog")).to_be_visible()
    page.keyboard.press("k")
    press(page.get_by_role("alertdialog"), "Cancel")
    assert queue.waiting() == 1
    press(page, "Delete original")
    press(page.get_by_role("alertdialog"), "Delete")
    expect(page.locator("#review")).to_contain_text("Nothing waits")
    assert queue.stored() == {
        "stays": ("missed", "operator", 10, 16),
        "not what yields": ("corrected", "operator", 8, 19),
        "a blend": ("corrected", "operator", 8, 19),
        "is denied": ("absent", "operator", 10, 16),
    }


def test_missing_pictures_a_refusal_and_a_decision_made_elsewhere(page, daemon, queue):
    def delete(proposed):
        daemon.post("review", {"review_id": proposed["review_id"], "decision": "delete"})

    queue.propose("has no pictures", "unseen")
    overtaken, vanishing, _ = (queue.propose(text) for text in ("is overtaken", "vanishes", "is last"))
    page.goto(f"{daemon.url}/#review")
    expect(side(page, "Proposal")).to_contain_text("Its footage has expired")
    expect(page.get_by_role("button", name="Change span")).to_be_disabled()
    press(page, "Change query")
    page.get_by_label("Query").fill("x " * 200)
    press(page, "Save change")
    expect(page.locator("#review-outcome.failed")).to_contain_text("too long")
    page.get_by_label("Query").fill("is reworded unseen")
    press(page, "Save change")

    shows(page, "Proposal", "is overtaken")
    page.route("**/api/review", lambda route: (delete(overtaken), route.continue_()), times=1)
    page.keyboard.press("k")
    expect(page.locator("#review-outcome")).to_contain_text("nothing was changed")
    shows(page, "Proposal", "vanishes")
    delete(vanishing)
    expect(page.locator("#review")).to_contain_text("decided or erased elsewhere")
    page.keyboard.press("d")
    page.keyboard.press("n")
    shows(page, "Proposal", "is last")
    assert queue.stored() == {
        "is reworded unseen": ("corrected", "operator", 10, 16),
        "is last": ("missed", "model", 10, 16),
    }


def test_on_a_phone_text_stays_text_and_a_drag_changes_the_span(new_page, daemon, queue):
    queue.propose(HOSTILE, teachers=[HOSTILE])
    for text in ("is clicked twice", "is spared"):
        queue.propose(text)
    page = new_page(**PHONE)
    page.goto(f"{daemon.url}/#review")
    shows(page, "Proposal", HOSTILE)
    expect(page.locator("#review")).to_contain_text(f"Teachers: {HOSTILE}")
    expect(page.get_by_role("slider", name="End")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    scale, _, end = pixels_a_second(page)
    x, y = middle(end)
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x + 2 * scale, y, steps=2)
    page.mouse.up()
    press(page, "Save change")
    expect(page.locator("#review-outcome")).to_contain_text(HOSTILE)
    expect(page.locator("#planted")).to_have_count(0)

    # The second click of a double click comes after the next review has.
    press(page, "Delete proposal")
    shows(page, "Proposal", "is spared")
    page.mouse.move(*middle(page.get_by_role("button", name="Delete proposal")))
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    press(page, "Keep proposal")
    expect(page.locator("#review")).to_contain_text("Nothing waits")
    assert queue.stored() == {
        HOSTILE: ("corrected", "operator", 10, 18),
        "is spared": ("right", "operator", 10, 16),
    }
