"""The manual's links lead somewhere, and its examples run."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

import voisin
from tests import reference
from voisin.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *(ROOT / "docs").glob("*.md")]
BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def read(page):
    return page.read_text(encoding="utf-8")


def anchors(page):
    titles = re.findall(r"^#+ (.*)", read(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


def test_links_lead_somewhere():
    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", read(page)):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []


def test_every_notice_and_public_name_is_documented():
    manual = "".join(map(read, PAGES))
    source = "".join(map(read, Path(voisin.__file__).parent.rglob("*.py")))
    codes = set(re.findall(r'(?:Notice|notify)\(\s*"([a-z-]+)"', source))
    assert len(codes) > 30
    assert sorted(code for code in codes if f"`{code}`" not in manual) == []
    assert [name for name in voisin.__all__ if f"`{name}`" not in read(ROOT / "docs" / "reference.md")] == []


def test_the_reference_and_the_help_list_every_option_as_it_is_declared():
    assert "| `--test-size` |" in read(reference.PAGE)
    assert read(reference.PAGE) == reference.current_page(), "Run python -m tests.reference."
    assert "test_size\n        The share or number of rows" in voisin.study.__doc__


@pytest.mark.parametrize(
    "page", sorted(page for page in PAGES if BLOCK.search(read(page))), ids=lambda page: page.name
)
def test_the_examples_of_a_page_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, code in BLOCK.findall(read(page)):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
            continue
        for line in code.replace("\\\n", "").splitlines():
            program, *arguments = shlex.split(line, comments=True)
            assert (program, main(arguments)) == ("voisin", 0), line
