"""The manual's links lead somewhere, its examples run, and the output that it shows is real."""

import doctest
import re
import shlex
import shutil
from pathlib import Path

import pytest

import voisin
from tests import reference
from voisin.cli import main

ROOT = Path(__file__).parents[1]
PAGES = sorted(
    page for folder in (".", "docs", "benchmarks", "examples") for page in ROOT.glob(f"{folder}/*.md")
)
# A block to run, and the block of its output if one comes straight after.
EXAMPLE = re.compile(r"^```(sh|python|pycon)\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.MULTILINE | re.DOTALL)


def read(page):
    return page.read_text(encoding="utf-8")


def anchors(page):
    titles = re.findall(r"^#+ (.*)", read(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


def shows(shown, printed):
    """Spacing is free, and "..." stands for any text."""
    pattern = ".*".join(re.escape(" ".join(part.split())) for part in shown.split("..."))
    return re.fullmatch(pattern, " ".join(printed.split())) is not None


def steps(kind, code, shown):
    if kind != "pycon":
        return [(code, shown)]
    # doctest would end an output at its first blank line.
    parsed = doctest.DocTestParser().get_examples(re.sub(r"(?m)^\n", "<BLANKLINE>\n", code))
    return [(step.source, step.want.replace("<BLANKLINE>", "")) for step in parsed]


def run(kind, code, names):
    if kind != "sh":
        exec(compile(code, "<manual>", "single" if kind == "pycon" else "exec"), names)
        return
    for line in code.replace("\\\n", "").splitlines():
        program, *arguments = shlex.split(line, comments=True)
        assert (program, main(arguments)) == ("voisin", 0), line


def test_links_lead_somewhere():
    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", read(page)):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []


def test_the_pages_that_the_code_names_exist():
    code = "".join(
        read(file) for folder in ("src", "tests", "benchmarks") for file in ROOT.glob(f"{folder}/**/*.py")
    )
    named = set(re.findall(r"(?:docs|benchmarks)/[\w-]+\.md", code))
    assert named and sorted(name for name in named if not (ROOT / name).exists()) == []


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\(docs/([\w-]+\.md)\)", read(ROOT / "README.md")))
    assert listed == {page.name for page in ROOT.glob("docs/*.md")}


def test_the_table_of_notices_has_every_code_and_no_other():
    source = "".join(map(read, Path(voisin.__file__).parent.rglob("*.py")))
    codes = set(re.findall(r'(?:Notice\(|notify\(|_left_out\(|notices\[)\s*"([a-z-]+)"', source))
    cells = re.findall(r"^\| (`.*?) \|", read(ROOT / "docs" / "notices.md"), re.MULTILINE)
    listed = set(re.findall(r"[a-z-]+", " ".join(cells)))
    assert len(codes) > 30 and sorted(codes - listed) == []
    assert sorted(code for code in listed if f'"{code}"' not in source) == []


def test_the_reference_and_the_help_list_every_option_and_name_as_it_is_declared():
    page = read(reference.PAGE)
    assert page == reference.current_page(), "Run python -m tests.reference."
    assert "| `--test-size` |" in page
    assert [name for name in voisin.__all__ if f"| `{name}" not in page] == []
    assert "test_size\n        The share or number of rows" in voisin.study.__doc__


def test_a_stale_output_is_noticed():
    assert shows("K = 5 ...\n79.8%", "K  = 5, at 79.8%\n")
    assert not shows("K = 5 ... 79.8%", "K = 5, at 79.9%")


@pytest.mark.parametrize(
    "page", [page for page in PAGES if EXAMPLE.search(read(page))], ids=lambda page: page.name
)
def test_the_examples_of_a_page_print_what_it_shows(page, tmp_path, monkeypatch, capsys):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    names, stale = {}, []
    for kind, block, output in EXAMPLE.findall(read(page)):
        for code, shown in steps(kind, block, output or "..."):
            run(kind, code, names)
            printed = capsys.readouterr().out
            if not shows(shown, printed):
                stale.append(f"{code}now prints:\n{printed}")
    if stale:
        pytest.fail("\n".join(stale), pytrace=False)
