"""The manual's Python examples run, its diagram is current and its links lead somewhere."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from scripts import architecture_docs
from tuirunner import Pool, Queue

ROOT = Path(__file__).resolve().parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize(
    ("database", "page"),
    [("sqlite", "docs/python.md"), ("sqlite", "docs/sweeps.md"), ("postgres", "docs/cluster.md")],
    indirect=["database"],
)
def test_the_python_examples_run(serve, page):
    serve()
    assert examples(page)
    for example in examples(page):
        subprocess.run([sys.executable, "-W", "error", "-c", example], check=True)


def test_the_methods_that_the_manual_names_exist():
    text = (ROOT / "docs/python.md").read_text(encoding="utf-8")
    for owner, heading in ((Queue, "| Group |"), (Pool, "| The pool |")):
        table = text.partition(heading)[2].partition("\n\n")[0]
        named = set(re.findall(r"`(?:await )?(\w+)\(", table)) - {"size", "read", "path"}
        assert named
        assert {name for name in named if not hasattr(owner, name)} == set()


def test_the_state_diagram_is_current():
    assert architecture_docs.PAGE.read_text(encoding="utf-8") == architecture_docs.page()


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(
        r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")
    ):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), anchor
