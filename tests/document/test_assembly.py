"""Reports made of a user's text, results and charts."""

import datetime
import io
import re

import pytest
from markdown_it import MarkdownIt
from pypdf import PdfReader

import voisin as vs
from tests.document.samples import AWKWARD, charts
from voisin.cli import main
from voisin.document.assembly import assemble
from voisin.document.blocks import Bullets, Code, Document, Facts, Grid, Paragraph, Section
from voisin.document.display import Excerpt
from voisin.document.formats import page, pdf
from voisin.document.markdown import markdown
from voisin.document.writing import Reporting
from voisin.locale import msg

RESULT = Excerpt(
    Document(
        "Result",
        [
            Paragraph("opening"),
            Section(
                msg("The data"), [Paragraph("rows"), Section("Columns, one by one", [Paragraph("kinds")])]
            ),
            Section(msg("The test"), [Paragraph("score"), charts("curve")[0]]),
            Section("The test of time", [Paragraph("later")]),
        ],
    )
)
TEXT = """
Some **bold *and* italic**, ~~struck~~, `a<b`, ``a`b`` and [a **link**](https://example.org/a_(b)).\\
A second line.

3. three
   - inner
4. four

> quoted
>
> | a | b |
> | - | - |
> | x | **1,5** |

```
  code # here
```

---
"""
UNSAFE = [
    *AWKWARD,
    "![a](https://example.org/a.png) \\![b](https://example.org/b.png) ![c](/a.png)",
    "[a](javascript:alert(1)) [b](file:///a) [c](data:text/html,a) [d](../a) <vbscript:a>",
    '[a](https://example.org/"onclick="a) #include "a.typ" <iframe src=a>',
    "``<img src=a>`b``--group &lt;img src=a&gt; &#10;# a",
    "*" * 500 + "a" + "*" * 500,
    "> - " * 5 + "a",
    "-\n\n>\n\n#\n\n| a |\n| - |",
]


def written(tmp_path, given, **options):
    """The lines of a Markdown report, less its contents and charts."""
    text = vs.report(given, tmp_path / "work.md", **options).read_text("utf-8")
    lines = re.sub("<a id.*?</a>", "", text).splitlines()
    return [line for line in lines if line and not line.lstrip().startswith(("- [", "**", "![", "curve"))]


def body(document):
    return page(document, "en").partition("</header>")[2]


def pdf_pages(document):
    return PdfReader(io.BytesIO(pdf(document, "en"))).pages


def test_text_and_results_take_their_places(tmp_path):
    given = [
        "# Mine\n\nHello",
        "## Aim\n\nwhy",
        RESULT.section("columns"),
        "## Scores",
        RESULT.section("the test"),
    ]
    assert written(tmp_path, [*given, "so", "## Empty"], date=datetime.date(2027, 3, 1), lang="fr") == [
        *["# Mine", "1er mars 2027", "Hello", "## 1 Aim", "why", "### 1.1 Columns, one by one", "kinds"],
        *["## 2 Scores", "score", "so", "## 3 Empty"],
    ]


def test_a_lone_result_keeps_its_title_and_its_sections(tmp_path):
    assert written(tmp_path, ["Hello", RESULT])[:4] == ["# Result", "Hello", "opening", "## 1 The data"]


def test_headings_with_their_own_numbers_get_no_others(tmp_path):
    assert written(tmp_path, ["## 3) Third\n\na"]) == ["# Report", "## 3\\) Third", "a"]


def test_markdown_reaches_every_format():
    document = assemble([TEXT], "t")
    html = body(document)
    assert "<strong><em>and</em></strong>" in html and '<ol start="3">' in html and "<s>struck</s>" in html
    assert re.search(
        '(?s)<blockquote>.*<td class="n marked">1,5</td>.*</blockquote>.*<pre>  code # here', html
    )
    assert body(assemble([markdown(document, "en", "c")[0]], None)) == html
    (sheet,) = pdf_pages(document)
    assert all(
        word in sheet.extract_text() for word in ("italic", "a`b", "4.", "inner", "1,5", "code # here")
    )
    assert {link.get_object()["/A"]["/URI"] for link in sheet["/Annots"]} == {"https://example.org/a_(b)"}


def test_nothing_in_markdown_runs_or_loads():
    document = assemble(UNSAFE, "t")
    source = markdown(document, "en", "c")[0]
    for html in (body(document), MarkdownIt("commonmark").render(source)):
        assert not re.search(r'<(script|img|iframe)|<[^>]* on\w+=|href="(?!https://example.org|#)', html)
    assert '#panic("x")' in "".join(sheet.extract_text() for sheet in pdf_pages(document))


def test_text_too_deep_to_read_is_refused():
    assert "deepest" in pdf_pages(assemble(["- " * 8 + "deepest"], "t"))[0].extract_text()
    with pytest.raises(vs.VoisinError, match="line 3"):
        assemble(["a\n\n" + ">" * 500 + " b"], "t")


def test_options_stay_whole():
    text = "Use --drop-missing (or --group)."
    blocks = [
        Paragraph(text),
        Bullets([text]),
        Facts([("a", text)]),
        Grid(["a"], [[text]], text),
        Code([text]),
    ]
    assert body(Document("t", blocks)).count('<code class="option">--drop-missing</code>') == 6
    assert markdown(Document("t", blocks), "en", "c")[0].count("`--drop-missing` (or `--group`)") == 5
    lines = [Paragraph(f"{'m ' * count}--drop-missing") for count in range(36, 46)]
    assert pdf_pages(Document("t", lines))[0].extract_text().count("--drop-missing") == 10


@pytest.mark.parametrize(
    ("options", "left"),
    [
        ({"sections": "donnees"}, "opening rows kinds"),
        ({"sections": "Columns, one by one"}, "opening kinds"),
        ({"sections": ["LE TEST", "time"]}, "opening score later"),
        ({"drop_sections": "test,columns"}, "opening rows later"),
        ({"sections": "data", "drop_sections": ["columns"]}, "opening rows"),
    ],
)
def test_sections_are_kept_or_dropped_by_name_in_either_language(tmp_path, options, left):
    assert [line for line in written(tmp_path, RESULT, **options) if line[0] != "#"] == left.split()


def test_an_unknown_section_lists_the_others_and_costs_a_command_no_work(tmp_path):
    with pytest.raises(
        vs.VoisinError, match=r'no section "tests"\. .*"The data", "Columns, one by one", "The test"'
    ):
        vs.report(RESULT, tmp_path / "a.md", sections="tests")
    assert list(tmp_path.iterdir()) == []
    with pytest.raises(vs.VoisinError, match="written with all its sections"):
        Reporting(report=tmp_path / "a.md", drop_sections="tests").write(RESULT, "en")
    assert "later" in (tmp_path / "a.md").read_text("utf-8")


def test_a_chart_or_a_section_is_picked_in_the_language_of_its_result():
    french = RESULT.in_language("fr")
    assert "Tableau des valeurs" in french.chart("Curve")._repr_html_()
    assert str(french.section("data")).startswith("Les données")
    with pytest.raises(vs.VoisinError, match=r'no chart "roc"\. The only choice is: "curve"'):
        RESULT.chart("roc")
    twins = Excerpt(Document("t", [Section(title, [Paragraph("a")]) for title in ("Old K", "New K")]))
    with pytest.raises(vs.VoisinError, match='could be "Old K", "New K"'):
        twins.section("k")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_comments_go_into_the_sections_that_they_name(tmp_path, encoding):
    text = "# Été\n## But\n\tL’œuvre\nà 5 €\n## Les données\nvu\n## Suite\nfin".replace("\n", "\r\n")
    (tmp_path / "notes.txt").write_bytes(text.encode(encoding))
    assert written(tmp_path, RESULT, comments=tmp_path / "notes.txt", sections="data") == [
        *[
            "# Été",
            "## 1 But",
            "L’œuvre\\",
            "à 5 €",
            "## 2 Results",
            "opening",
            "## 3 The data",
            "rows",
            "vu",
        ],
        *["### 3.1 Columns, one by one", "kinds", "## 4 Suite", "fin"],
    ]


@pytest.mark.parametrize(
    ("content", "name", "cause"),
    [
        (b"PK\x03\x04word", "a.html", "not plain text"),
        (b"{\\rtf1 a}", "a.html", "not plain text"),
        (b"a" * 1_000_001, "a.html", "over 1 MB"),
        (b"mine", "notes.md", "would be overwritten"),
    ],
    ids=["word", "rtf", "long", "same"],
)
def test_unusable_comments_are_refused_before_the_work(tmp_path, content, name, cause):
    (notes := tmp_path / "notes.md").write_bytes(content)
    with pytest.raises(vs.VoisinError, match=cause):
        Reporting(report=tmp_path / name, comments=notes).check()
    with pytest.raises(vs.VoisinError, match=cause):
        vs.report([notes, RESULT], tmp_path / name)
    assert notes.read_bytes() == content


def test_an_option_of_a_report_needs_one():
    with pytest.raises(vs.VoisinError, match="--drop-sections is for a report"):
        Reporting(drop_sections="data").check()


def test_a_command_takes_the_options_of_a_report(tmp_path):
    (tmp_path / "p.csv").write_text("t,p\na,a\nb,a\nb,b\na,a\n")
    (tmp_path / "notes.txt").write_text("My own words.")
    command = ["evaluate", str(tmp_path / "p.csv"), "--truth", "t", "--predicted", "p", "--date", "Week 3"]
    assert (
        main([*command, "--report", str(tmp_path / "a.md"), "--comments", str(tmp_path / "notes.txt")]) == 0
    )
    assert "Week 3\n\nMy own words." in (tmp_path / "a.md").read_text("utf-8")


def test_no_line_breaks_inside_a_french_number_or_before_its_sign(tmp_path):
    lines = written(tmp_path, ["# T", "Sur 1 534 cas : 74 %, et `a ? 1 000`."])
    assert "1\u00a0534 cas\u00a0: 74\u00a0%" in lines[-1] and "a ? 1 000" in lines[-1]
