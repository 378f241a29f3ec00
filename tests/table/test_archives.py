"""Text as archives and courses keep it gives its own cells, or a message whose advice works."""

import datetime

import numpy as np
import pytest

import voisin as vs
from tests.table.conftest import take_long_paths
from tests.table.forms import cells_of, saved, text
from tests.table.layouts import cells_in, damaged_file, is_read, random_file
from voisin.table.column import ColumnType, date_text
from voisin.table.options import Reading
from voisin.table.read import delimited
from voisin.table.read.tables import read_parts

NAMES = ["len", "age", "tree"]
ROWS = [[f"{n % 7}.{n % 9 + 1}", str(n * 13 % 50), ("oak", "elm", "ash")[n % 3]] for n in range(12)]
WORDS = [["ab"[n % 2], "uvw"[n % 3], "xy"[n % 5 > 2]] for n in range(12)]
NOTED = [[*row[:2], {2: '"leaning', 8: 'girth 12"'}.get(n, "fine")] for n, row in enumerate(ROWS)]
PROSE = "Growth of trees\n\nProcedure: linear fit, by site\nB0   0.26   0.01\nSee the notes.\n\n"


def lines(rows, delimiter=","):
    return "".join(delimiter.join(row) + "\n" for row in rows)


TABLE = lines([NAMES, *ROWS])
BY_TABS = lines([NAMES, ["c", "c", "d"], ["", "", "class"], *ROWS], "\t")
READ = {
    "spaces and a tab": ("len age tree\n" + "".join(f'{a}   {b}\t"{c}"\n' for a, b, c in ROWS), []),
    "tabs that align": (lines([NAMES, *ROWS], "\t").replace("\t13", "\t\t13"), []),
    "no-break spaces": (lines([NAMES, *ROWS], "\u00a0 "), []),
    "a rule under the names": (lines([NAMES, ["---"] * 3, *ROWS], "  "), ["units-row"]),
    "prose, and a mark before the names": (f"{PROSE}Data: " + lines([NAMES, *ROWS], "  "), ["title-rows"]),
    "a title with a word for each column": ("Growth of trees\n" + lines([NAMES, *ROWS], " "), ["title-rows"]),
    "such a title with no small word": ("North Plot Survey\n" + lines([NAMES, *ROWS], " "), ["title-rows"]),
    "a title and units": (
        "Tree growth survey\n" + lines([NAMES, ["cm", "yr", "name"], *ROWS], " "),
        ["title-rows", "units-row"],
    ),
    "units in full": (lines([NAMES, ["cubits", "seasons", "kind"], *ROWS], " "), ["units-row"]),
    "aligned on the right": ("".join(f"{a:>6}{b:>6}{c:>6} \r\n" for a, b, c in [NAMES, *ROWS]), []),
    "comments": ("# Trees\n#\n# " + lines([NAMES, *ROWS], " "), ["title-rows"]),
    "a source between blanks": (lines([NAMES, *ROWS], " ") + "Source: our own count\n", ["footer-row"]),
    "types and roles": (BY_TABS, ["units-row"]),
    "two blocks": (
        lines([NAMES, *ROWS[:5], [""] * 3, ["South plot", "", ""], NAMES, *ROWS[5:]]),
        ["repeated-header"],
    ),
    "two files joined": (
        lines([NAMES, *ROWS[:2]]) + "\ufeff" + lines([NAMES, *ROWS[2:]]),
        ["repeated-header"],
    ),
    "pages with units": (
        "".join(lines([NAMES, ["cm", "yr", ""], *ROWS[n : n + 4]]) for n in (0, 4, 8)),
        ["units-row", "repeated-header"],
    ),
}


@pytest.mark.usefixtures("either_path")
@pytest.mark.parametrize(("content", "notices"), READ.values(), ids=READ)
def test_a_layout_gives_the_same_cells(tmp_path, content, notices):
    table = vs.read_table(saved(tmp_path, content))
    assert (list(table.names), cells_in([table])) == (NAMES, ROWS)
    assert [notice.code for notice in table.notices] == notices


def test_labels_and_copies_of_the_header_among_words_alone(tmp_path):
    content = lines([NAMES, ["a b", "d", "d"], ["", "", "class"], *WORDS[:4], NAMES, *WORDS[4:]], "\t")
    table = vs.read_table(saved(tmp_path, content))
    assert cells_in([table]) == WORDS
    assert str(table.notices[1]) == 'Line 8 was left out (repeated header): "len age tree".'


NO_NAMES = {
    "words": ("", WORDS, ","),
    "rising numbers": ("", [[a, b, "60"] for a, b, _ in ROWS[1:]], ","),
    "one column": ("", [row[:1] for row in ROWS], ","),
    "a title": ("|held-out part\n", ROWS, ","),
    "counts and classes": ("12,2,oak,elm,ash\n", [[a, b, a, b, a, "1"] for a, b, _ in ROWS], ","),
    "a title between blanks": ("Tree growth data\n", ROWS, " "),
    "decimal commas": ("", [[a.replace(".", ",")] * 2 + [b] for a, b, _ in ROWS], " "),
    "prose": (PROSE, [row[:2] for row in ROWS], "   "),
}


@pytest.mark.parametrize(("above", "rows", "delimiter"), NO_NAMES.values(), ids=NO_NAMES)
def test_rows_with_no_names_are_read_by_following_the_advice(tmp_path, above, rows, delimiter):
    path = saved(tmp_path, above + lines(rows, delimiter))
    with pytest.raises(vs.VoisinError, match=f"Line {above.count(chr(10)) + 1} .*--header 0"):
        vs.read_table(path)
    assert cells_in([vs.read_table(path, header=0)]) == rows


def test_the_counts_that_open_a_file_of_scikit_learn_are_no_names(tmp_path):
    rows = [[a, b, a, b, "1"] for a, b, _ in ROWS]
    path = saved(tmp_path, "12,4,oak,elm,ash\n" + lines(rows))
    with pytest.raises(vs.VoisinError, match=r"Line 1 .*--header 0"):
        vs.read_table(path)
    assert cells_in([vs.read_table(path, header=0)]) == rows


def test_names_between_blanks_are_not_taken_for_a_sentence(tmp_path):
    assert vs.read_table(saved(tmp_path, lines([["Ba", "La", "tree"], *ROWS], " "))).names[1] == "La"


def test_doses_above_measurements_are_names(tmp_path):
    names = ["tree", "10", "20", "50"]
    table = vs.read_table(saved(tmp_path, lines([names, *([c, a, a, a] for a, _, c in ROWS)])))
    assert list(table.names) == names


def test_a_first_row_with_two_stray_words_is_no_line_of_units(tmp_path):
    rows = [["<0.1", "unknown", "oak"], *ROWS]
    assert cells_in([vs.read_table(saved(tmp_path, lines([NAMES, *rows])))]) == rows


@pytest.mark.parametrize(
    ("content", "names"),
    [
        (
            '"Source","Bank",\n\n"Updated","2024-03-01",\n\n"Land","2019","2020",\n'
            + '"A","1.5","2.5",\n' * 4,
            3,
        ),
        ("unit,geo\\time\t2020 \t2019 \n" + "PC,AT\t1.5 \t: \nPC,BE\t2.5 \t3.5 \n" * 2, 3),
        (
            "Parc\nen 2020\n\nZone;2019;2020\n"
            + "Ain;1,5;2,5\n" * 3
            + "\nNote : a.\nChamp : b.\nSource : c.\n",
            3,
        ),
    ],
)
def test_years_as_names(tmp_path, content, names):
    table = vs.read_table(saved(tmp_path, content))
    assert sorted(table.names[1:]) == ["2019", "2020"]
    assert len(table.names) == names
    assert table.column(table.names[1]).values[0] == 1.5


def test_a_tab_in_every_line_does_not_join_the_numbers_before_it(tmp_path):
    path = saved(tmp_path, "".join(f'{a}   {b}\t"{c}"\n' for a, b, c in ROWS))
    assert cells_in([vs.read_table(path, header=0)]) == ROWS


def test_numbers_that_are_names_are_read_by_following_the_advice(tmp_path):
    path = saved(tmp_path, lines([["10", "5", "tree"], *ROWS]))
    with pytest.raises(vs.VoisinError, match="--header 1 if these are the names"):
        vs.read_table(path)
    assert cells_in([vs.read_table(path, header=1)]) == ROWS


@pytest.mark.usefixtures("either_path")
@pytest.mark.parametrize("delimiter", "\t,;")
def test_stray_quotes_swallow_no_rows(tmp_path, delimiter):
    assert cells_in([vs.read_table(saved(tmp_path, lines([NAMES, *NOTED], delimiter)))]) == NOTED


@pytest.mark.usefixtures("either_path")
@pytest.mark.parametrize(
    "cell", ["Dear Al\nwell, yes", "a, b\n\nc, d\ne, f", 'say \\"so\\"', "C:\\", "x\ty\nz"]
)
@pytest.mark.parametrize("delimiter", ",\t")
def test_a_cell_that_is_rightly_quoted_stays_whole(tmp_path, cell, delimiter):
    rows = [[str(n), cell if n % 2 else "plain"] for n in range(6)]
    assert cells_in([vs.read_table(saved(tmp_path, text([["n", "note"], *rows], delimiter)))]) == rows


def test_a_backslash_escapes_only_a_quote(tmp_path):
    content = '"n" "note"\n' + '1 "a\\b"\n' * 250 + '2 "say \\"so\\""\n3 "12\\""\n4 "C:\\"\n'
    notes = vs.read_table(saved(tmp_path, content)).cells["note"].to_list()
    assert notes[-4:] == ["a\\b", 'say "so"', '12"', "C:\\"]


def test_quotes_that_never_close_are_refused_at_once(tmp_path):
    with pytest.raises(vs.VoisinError, match="quotation mark that is never closed"):
        vs.read_table(saved(tmp_path, "a,b\n" + 'a","b\n' * 2000))


@pytest.mark.parametrize(("word", "encoding"), [("дуб", "cp1251"), ("橡树", "gbk"), ("bříza", "cp1250")])
def test_the_encoding_that_was_assumed_is_stated(tmp_path, word, encoding):
    path = saved(tmp_path, TABLE.replace("oak", word).encode(encoding))
    (notice,) = vs.read_table(path).notices
    assert notice.code == "encoding-assumed"
    assert "(cp1252)" in str(notice)
    assert encoding in str(notice)
    table = vs.read_table(path, encoding=encoding)
    assert (table.cells["tree"].to_list()[0], table.notices) == (word, [])


def test_two_encodings_in_one_file_are_refused(tmp_path):
    rows = lines(ROWS).replace("oak", "chêne")
    path = saved(tmp_path, (TABLE + rows).encode() + rows.encode("cp1252"))
    with pytest.raises(vs.VoisinError, match=r'mixes UTF-8 and cp1252.*"Ãª"'):
        vs.read_table(path)
    assert len(vs.read_table(path, encoding="cp1252")) == 36


@pytest.fixture
def beside_decimals(tmp_path, either_path):
    def table(cells, **options):
        rows = [[cell, "2.5"] for cell in cells]
        return vs.read_table(saved(tmp_path, text([["x", "len"], *rows])), **options)

    return table


@pytest.mark.parametrize("cells", [["1", "1,2", "1,10", "1,3"], ["3.1", "3.10", "3.2"]])
def test_codes_that_look_like_decimals_are_settled_by_either_advice(beside_decimals, cells):
    with pytest.raises(vs.VoisinError, match=r'row 2 .*--numeric "x".*--keep-case'):
        beside_decimals(cells).column("x")
    assert beside_decimals(cells, keep_case=True).column("x").levels == tuple(sorted(cells))
    numbers = [float(cell.replace(",", ".")) for cell in cells]
    assert cells_of(beside_decimals(cells, numeric="X").column("x")) == numbers


@pytest.mark.parametrize(
    "cells",
    [
        *(["3.1", "3.10", price] for price in ("2.50", "4.25")),
        ["12,5", "3,75"],
        ["01", "02", "12"],
        ["007", "12"],
        ["027", "365"],
        ["0930", "1745"],
        ["100", "250", "7"],
        [str(20230101 + n) for n in range(40)],
    ],
)
def test_numbers_that_resemble_codes_stay_numbers(beside_decimals, cells):
    table = beside_decimals(cells)
    assert (table.column("x").type.kind, table.notices) == ("number", [])


def test_postcodes_are_a_category_however_late_the_first_zero(beside_decimals, monkeypatch):
    monkeypatch.setattr("voisin.table.types.conversion._CELLS_SAMPLED", 20)
    cells = ["75011", "", "69003"] * 10 + ["01284"]
    table = beside_decimals(cells)
    assert table.column("x").levels == ("01284", "69003", "75011")
    assert '--numeric "x"' in str(*table.notices)
    assert beside_decimals(cells, numeric="x").column("x").values[-1] == 1284
    # A model that learned from them as numbers goes on reading them so.
    assert table.column("x", ColumnType("number")).values[-1] == 1284


def test_the_names_under_numeric_are_checked(beside_decimals):
    assert beside_decimals(["01284"], numeric="len, X").column("x").values[0] == 1284
    with pytest.raises(vs.VoisinError, match='no column "lne"'):
        beside_decimals(["01284"], numeric="lne")


def test_compact_dates(beside_decimals):
    cells = ["20221101", "", "20230228"]
    found = beside_decimals(cells).column("x")
    assert list(map(date_text, found.values[::2])) == ["2022-11-01", "2023-02-28"]
    assert date_text(beside_decimals(["2022110118"]).column("x").values[0]) == "2022-11-01 18:00:00"
    for known in (None, found.type):
        assert vs.read_table({"x": np.array([20221101])}).column("x", known).values[0] == found.values[0]
    assert beside_decimals(cells, numeric="x").column("x").values[0] == 20221101
    assert beside_decimals(cells).column("x", ColumnType("number")).values[0] == 20221101
    with pytest.raises(vs.VoisinError, match=r'holds dates.*"20230231"'):
        beside_decimals([*cells, "20230231"]).column("x")


def test_two_digit_years_on_both_sides_of_the_pivot(beside_decimals):
    assert (
        date_text(beside_decimals(["15/06/45", "15/06/75", "15/06/05"]).column("x").values[2]) == "2005-06-15"
    )
    births = [f"15/06/{year}" for year in range(20, 100, 3)]
    with pytest.raises(vs.VoisinError, match=r'"15/06/29".*--last-year 2019'):
        beside_decimals(births).column("x")
    found = beside_decimals(births, last_year=2019).column("x")
    assert date_text(found.values[0]) == "1920-06-15"
    assert beside_decimals(births).column("x", ColumnType("date")).values[0] > found.values[0]


def test_a_saved_model_reads_years_and_codes_as_its_study_did(tmp_path):
    rows = [[f"15/06/{20 + n}", f"0{1284 + n % 2}", str(100 - n + 5 * (n % 2))] for n in range(60)]
    path = saved(tmp_path, text([["born", "zip", "age"], *rows]))
    study = vs.study(path, target="age", model="linear", cv=2, last_year=2019)
    vs.save(study.model, tmp_path / "m.voisin")
    model = vs.load(tmp_path / "m.voisin")
    written = model.predict({"born": "15/06/21", "zip": "01285"})
    assert written == model.predict({"born": datetime.date(1921, 6, 15), "zip": "01285"})
    assert written == pytest.approx(104, abs=1)


def test_a_first_name_that_starts_like_parquet(tmp_path):
    assert cells_in([vs.read_table(saved(tmp_path, "PAR1" + TABLE))]) == ROWS


def test_random_tables_give_their_own_cells_whole_and_in_parts(tmp_path, monkeypatch):
    files = [(saved(tmp_path, (file := random_file(seed)).text, f"{seed}.txt"), file) for seed in range(120)]
    for path, file in files:
        if file.names is None:
            with pytest.raises(vs.VoisinError, match="--header 0"):
                vs.read_table(path)
        table = vs.read_table(path, header=None if file.names else 0)
        assert (cells_in([table]), file.names and list(table.names)) == (file.rows, file.names), file.text
    take_long_paths(monkeypatch)
    monkeypatch.setattr(delimited, "STREAMED_BLOCK", 300)
    for path, file in files[:40]:
        assert cells_in(read_parts(path, Reading(header=None if file.names else 0))) == file.rows, file.text


def test_a_title_above_a_repeated_header_is_left_out_wherever_a_part_ends(tmp_path, monkeypatch):
    rows = [row[::-1] for row in ROWS]
    path = saved(tmp_path, lines([NAMES[::-1], *rows, ["South plot", "", ""], NAMES[::-1], *rows]))
    for size in range(125, 175, 5):
        monkeypatch.setattr(delimited, "STREAMED_BLOCK", size)
        assert cells_in(read_parts(path)) == rows * 2


def test_damaged_text_gives_a_table_or_a_message(tmp_path):
    outcomes = [is_read(saved(tmp_path, data), options) for data, options in map(damaged_file, range(150))]
    assert 10 < sum(outcomes) < 140


def test_names_with_capitals_are_no_title_above_units_in_full(tmp_path):
    content = lines([["Len", "Age", "Tree"], ["inches", "months", "kind"], *ROWS], " ")
    assert vs.read_table(saved(tmp_path, content)).names == ("Len", "Age", "Tree")
