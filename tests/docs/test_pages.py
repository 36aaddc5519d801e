"""The manual stays true: its links lead somewhere, and its names exist."""

import re
import runpy
from operator import attrgetter
from pathlib import Path

import pytest

import regretless as rl

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*/*.md"))]


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(
        r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text("utf-8")
    ):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), (path, anchor)


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text("utf-8")
    paths = [page.relative_to(ROOT).as_posix() for page in ROOT.glob("docs/**/*.md")]
    assert [path for path in paths if f"({path})" not in readme] == []


def test_the_reference_is_up_to_date():
    render = runpy.run_path(str(ROOT / "docs/api.py"))["render"]
    assert render() == (ROOT / "docs/reference/api.md").read_text("utf-8"), "run docs/api.py"


def test_each_method_has_its_class():
    names = re.findall(r"`([\w.]+)`", (ROOT / "docs/reference/methods.md").read_text("utf-8"))[1:]
    assert len(names) > 40 and all(callable(attrgetter(name)(rl)) for name in names)


def test_the_reference_has_whole_sentences_and_no_internal_names():
    page = runpy.run_path(str(ROOT / "docs/api.py"))["render"]()
    summaries = re.findall(r"^- `[^`]*` (.*)", page, re.MULTILINE)
    blocks = re.findall(r"^```text\n.*?\n\n(.*?)\n```", page, re.DOTALL | re.MULTILINE)
    prose = [block for block in blocks if ">>>" not in block.rpartition("\n\n")[2]]
    assert len(summaries) > 200 and len(prose) > 100
    assert [text for text in summaries + prose if re.search(r"(\b[a-z]{2,}|[,:;])\Z", text)] == []
    assert re.findall(r"\bregretless\.(?:core|compiled|parallel|rows|tables)\b.*", page) == []
