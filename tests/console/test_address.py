"""What a page shows is in its address."""

from gestures import HOSTILE, fill_time, on_device, press, search
from playwright.sync_api import expect
from rig import BALL, VISITS


def test_a_search_survives_a_reload_back_and_a_link(page, new_page, daemon):
    span, odd = daemon.span("lawn", 2, 40), "a bus & a #7 tram, 100% “gelb”?"
    page.goto(daemon.url)
    form, cards = page.get_by_role("search"), page.locator("#moments .card")
    form.get_by_label("Range").select_option("between")
    fill_time(form, "From", span["start"])
    fill_time(form, "To", span["end"])
    first = search(page, "a ball", "lawn")
    cards.nth(1).click()
    link, played = page.url, on_device(first["moments"][1]["start"])

    def shows_the_first(page):
        expect(page.get_by_role("searchbox")).to_have_value("a ball")
        expect(page.get_by_role("button", name="lawn", exact=True)).to_have_attribute("aria-pressed", "true")
        expect(page.locator("#summary")).to_contain_text(on_device(span["end"]))
        expect(page.locator("#moments .card")).to_have_count(len(first["moments"]))
        expect(page.locator('#moments [aria-current="true"]')).to_contain_text(played)

    form.get_by_label("Exact words").check()
    page.get_by_role("searchbox").fill(odd)
    page.keyboard.press("Enter")
    expect(page.locator("#summary")).to_contain_text(odd)
    page.reload()
    expect(page.locator("#summary")).to_contain_text(odd)
    expect(form.get_by_label("Exact words")).to_be_checked()
    page.go_back()
    shows_the_first(page)

    # Neither a tab nor Back asks again for what is still there.
    asked = daemon.get("questions")["questions"][0]
    for name in ("Health", "Search", "Privacy"):
        page.get_by_role("link", name=name).click()
    page.go_back()
    shows_the_first(page)
    assert (page.url, daemon.get("questions")["questions"][0]) == (link, asked)

    other = new_page()
    other.goto(link)
    shows_the_first(other)
    for fields, words in (
        ("camera=nowhere", 'There is no camera "nowhere"'),
        ("since=soon&play=~~", "That time cannot be read"),
        ("limit=-1", "This link is damaged"),
        (f"zone={HOSTILE}", HOSTILE),
    ):
        other.goto(f"{daemon.url}/#search?text={BALL}&{fields}")
        expect(other.locator("#search-outcome.failed")).to_contain_text(words)


def test_a_description_survives_a_reload_and_back(page, daemon, captioner):
    captions = [f"a {colour} ball" for colour in VISITS]
    page.goto(f"{daemon.url}/#describe")
    rows = page.get_by_role("list", name="Events").get_by_role("listitem")
    press(page, "lawn")
    page.get_by_role("form").get_by_label("Range").select_option("24h")
    press(page, "Describe")
    expect(rows).to_contain_text(captions)
    page.get_by_label("Order").select_option(label="Times only")
    press(page, "Describe")
    expect(rows).to_contain_text(["No caption"] * 3)
    page.reload()
    expect(rows).to_contain_text(["No caption"] * 3)
    page.go_back()
    expect(rows).to_contain_text(captions)
    expect(page.get_by_role("form").get_by_label("Range")).to_have_value("24h")
    page.go_back()
    expect(rows).to_have_count(0)
