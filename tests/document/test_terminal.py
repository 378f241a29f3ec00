import io

import numpy as np
import pytest
from rich.cells import cell_len

from tests.document.samples import AWKWARD, everything
from voisin.document.blocks import Document, Facts, Grid, Marked, Paragraph, Section, joined, sentences
from voisin.document.terminal import as_text, show
from voisin.document.text import plain
from voisin.locale import Number, render


class Screen(io.StringIO):
    def isatty(self):
        return True


def test_characters_that_act_are_spelt_out():
    assert plain("é\x1b[2J\n\u202e") == r"é\x1b[2J\n\u202e"


@pytest.mark.parametrize("stream", [io.StringIO, Screen])
def test_awkward_text_is_shown_as_text(stream, monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    file = stream()
    show(everything(AWKWARD), "en", file)
    shown = file.getvalue()
    assert all(plain(text) in shown for text in AWKWARD)
    assert "\x1b[31m" not in shown and "\x07" not in shown


def test_ideographs_wrap_within_the_screen():
    name = "東京都の人口" * 8
    blocks = [Paragraph(name), Facts([(name, name)]), Grid([name, "n"], [[name, Number(1)]])]
    text = as_text(Document(name, blocks), width=40)
    assert max(map(cell_len, text.splitlines())) <= 40 and text.count("京") >= 5 * 8


def test_right_to_left_cells_keep_their_places():
    text = as_text(Document("t", [Grid(["", "כלב", "קוף"], [["n", Number(1), Number(2)]])]))
    assert "כלב\u200e  \u200eקוף" in text


def test_headings_wrap_before_the_names_under_them():
    name = "a class with a long name"
    grid = Grid(["Class", "Detection prevalence", "Balanced accuracy"], [[name, Number(1), Number(2)]])
    assert name in as_text(Document("t", [grid]), width=48)


def test_a_wide_table_continues_below_and_loses_no_number():
    numbers = [Number(100_000 + i) for i in range(40)]
    text = as_text(Document("t", [Grid(["", *map(str, range(40))], [["row", *numbers]])]), width=60)
    assert max(map(len, text.splitlines())) <= 60
    assert [word for word in text.split() if "," in word] == [render(number) for number in numbers]
    assert text.count("row") > 1


def test_long_words_wrap_and_wide_characters_align():
    text = as_text(
        Document("t", [Grid(["name", "n"], [["東京", Number(1)], ["x" * 90, Number(22)]])]), width=40
    )
    lines = text.splitlines()
    assert text.count("x") == 90
    assert {cell_len(line) for line in lines if line.endswith(("1", "22"))} == {40}


def test_short_facts_stand_side_by_side():
    facts = Facts([(name, Number(0.5, ".0%")) for name in "abcdef"])
    assert as_text(Document("t", [facts])).splitlines()[2].split() == ["a", "50%", "c", "50%", "e", "50%"]


def test_a_french_number_is_never_broken():
    paragraph = Paragraph(joined([Number(1_234_567)] * 20, " "))
    assert as_text(Document("t", [paragraph]), "fr", width=45).count("1\u202f234\u202f567") == 20


def test_a_section_of_charts_alone_leaves_no_heading():
    assert "Charts" not in as_text(everything(["a", "b"]))
    assert "Words" in as_text(Document("t", [Section("Words", [Paragraph("p")])]))


def test_what_is_absent_is_left_out_and_raw_numbers_are_formatted():
    shares = [Marked(share, share > 0.5) for share in np.array([0.25, 0.75])]
    grid = Grid.of_columns(
        [("Class", ["a", "b"]), False, ("Rows", [1000, None]), ("Share", shares, ".0%")], ""
    )
    facts = Facts([("Rows", np.int64(1000)), None])
    document = Document("Title", [sentences("One.", 0, "Two."), [None, sentences(False), [grid]], facts])
    assert (grid.marked, grid.caption) == ({(1, 2)}, None)
    assert as_text(document, "en").split("\n\n") == [
        "Title",
        "One. Two.",
        "Class       Rows  Share\na          1,000    25%\nb      undefined    75%",
        "Rows  1,000",
    ]
