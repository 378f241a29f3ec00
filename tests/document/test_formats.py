import io
import multiprocessing
import re
import subprocess
import sys
from dataclasses import replace
from html import escape
from urllib.parse import unquote

import pytest
from markdown_it import MarkdownIt
from pypdf import PdfReader

import voisin as vs
from tests.document.samples import AWKWARD, charts, everything, text_blocks
from voisin.document.blocks import Document, Grid, Section
from voisin.document.charts import Axis
from voisin.document.formats import page, pdf
from voisin.document.markdown import markdown
from voisin.document.text import plain
from voisin.locale import Number


def pdf_text(document, lang="en"):
    return "\n".join(sheet.extract_text() for sheet in PdfReader(io.BytesIO(pdf(document, lang))).pages)


def squeezed(text):
    return "".join(text.split())


def test_html_holds_awkward_text_as_text():
    html = page(everything(AWKWARD), "en")
    assert "<script" not in html and "<img" not in html
    assert escape(AWKWARD[0]) in html


def test_pictures_in_one_page_share_no_name():
    clipped = [replace(chart, x=Axis(limits=(0, 1))) for chart in charts("a")[:2]]
    names = re.findall(r' id="([^"]+)"', page(Document("t", clipped), "en"))
    assert len(names) == len(set(names)) == 2


def test_pdf_holds_awkward_text_as_text():
    text = squeezed(pdf_text(everything(AWKWARD)))
    assert [awkward for awkward in AWKWARD if text.count(squeezed(plain(awkward))) < 10] == []


def test_pdf_keeps_every_cell_of_a_wide_table():
    header = [f"column{i}" for i in range(60)]
    text = pdf_text(Document("t", [Grid(header, [[Number(1000 + i, "d") for i in range(60)]])]))
    assert all(str(1000 + i) in text for i in range(60))


@pytest.mark.parametrize("text", [*AWKWARD, "- a", "# a", "===", "snake_case_", "http://a.b"], ids=ascii)
def test_markdown_holds_awkward_text_as_text(text):
    source, _ = markdown(Document(text, text_blocks(text)), "en", "charts")
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(source)
    spans = [token.children for token in tokens if token.type == "inline"]
    shown = ["".join(child.content for child in span if child.type == "text") for span in spans]
    assert shown.count(plain(text)) == 9
    assert next(token.content for token in tokens if token.type == "fence") == plain(text) + "\n"


def test_markdown_links_to_the_charts_beside_it(tmp_path):
    vs.report(Document("t", charts("a")[:2]), tmp_path / "my (1).md")
    links = re.findall(r"!\[a\]\((.+)\)", (tmp_path / "my (1).md").read_text("utf-8"))
    assert [(tmp_path / unquote(link)).read_text("utf-8")[:4] for link in links] == ["<svg"] * 2


def test_contents_link_to_the_sections():
    sections = [Section(name, text_blocks("x")) for name in "abc"]
    html = page(Document("t", sections), "fr")
    assert "Sommaire" in html and "1\u202f234,5" in html
    assert re.findall(r'href="#([^"]+)"', html) == re.findall(r' id="([^"]+)"', html) != []
    assert "<nav" not in page(Document("t", sections[:2]), "fr")


def test_title_and_author_reach_the_pdf(tmp_path):
    vs.report(Document("t", []), tmp_path / "a.pdf", title="Été", author="A. N. Author")
    about = PdfReader(tmp_path / "a.pdf").metadata
    assert (about.title, about.author) == ("Été", "A. N. Author")


@pytest.mark.parametrize(
    ("result", "name", "lang", "cause"),
    [
        (Document("t", []), "a.docx", "en", r"\.html, \.pdf or \.md"),
        (Document("t", []), "a.html", "de", '"de"'),
        (["a", 1], "a.html", "en", "Item 2 of the list"),
        ([], "a.html", "en", "The list is empty"),
    ],
)
def test_a_report_that_cannot_be_written_says_why(tmp_path, result, name, lang, cause):
    with pytest.raises(vs.VoisinError, match=cause):
        vs.report(result, tmp_path / name, lang=lang)
    assert list(tmp_path.iterdir()) == []


def test_a_tall_table_of_numbers_is_folded_on_paper():
    rows = [[Number(k), Number(100 + k)] for k in range(1, 16)]
    lines = pdf_text(Document("t", [Grid(["K", "n"], rows)])).splitlines()
    assert [line.split() for line in lines[2:10:7]] == [["1", "101", "9", "109"], ["8", "108"]]


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux forks by default")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_process_can_write_a_report_after_its_parent(tmp_path):
    document = Document("Forked", charts("a")[:1])
    vs.report(document, tmp_path / "parent.pdf")
    with multiprocessing.get_context("fork").Pool(1) as pool:
        written = pool.apply_async(vs.report, (document, tmp_path / "child.pdf")).get(60)
    assert "Forked" in PdfReader(written).pages[0].extract_text()


def test_swapped_arguments_are_named():
    with pytest.raises(vs.VoisinError, match="and then the path"):
        vs.report("a.html", Document("t", []))


def test_building_a_document_loads_no_renderer():
    heavy = {"rich", "jinja2", "typst"}
    code = f"import sys, voisin.document.display; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
