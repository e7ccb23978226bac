"""The manual's links lead somewhere, and so does each page that the source names."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
MANUAL = sorted(ROOT.glob("docs/**/*.md"))
SOURCE_FOLDERS = (
    "benches console crates cross deploy models/momentd_train models/tests scripts src systemd tests"
)
CODE_BLOCK = re.compile(r"^```.*?^```", re.MULTILINE | re.DOTALL)
RELATIVE_LINK = re.compile(r"\]\((?!\w+:)([^)#]*)(?:#([^)]*))?\)")
# The package installs docs/ as /usr/share/doc/momentd.
NAMED_PAGE = re.compile(r"(?:(?<![\w/])docs|/usr/share/doc/momentd)/([\w/-]+\.md)(?:#([\w-]+))?")


def prose(page):
    return CODE_BLOCK.sub("", page.read_text())


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def exists(target, anchor):
    return target.exists() and (not anchor or anchor in anchors(target))


def links(page):
    return [
        ((page.parent / path).resolve() if path else page, anchor)
        for path, anchor in RELATIVE_LINK.findall(prose(page))
    ]


def test_every_relative_link_resolves():
    found = [(page, *link) for page in [*ROOT.glob("*.md"), *MANUAL] for link in links(page)]
    assert found
    assert [
        f"{page}: {target}#{anchor}" for page, target, anchor in found if not exists(target, anchor)
    ] == []


def test_the_readme_links_to_every_page():
    linked = {target for target, _ in links(ROOT / "README.md")}
    assert set(MANUAL) - linked == set()


def test_every_page_that_the_source_names_exists():
    sources = [path for folder in SOURCE_FOLDERS.split() for path in (ROOT / folder).rglob("*")]
    named = [
        (source, page, anchor)
        for source in [*ROOT.glob("*.md"), *sources]
        if source.is_file() and source.suffix != ".pyc"
        for page, anchor in NAMED_PAGE.findall(source.read_text(errors="ignore"))
    ]
    assert named
    assert [
        (source, page) for source, page, anchor in named if not exists(ROOT / "docs" / page, anchor)
    ] == []
