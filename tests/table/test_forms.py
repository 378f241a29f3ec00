"""A file as people save it reads like the clean one, or stops with the cause and the option."""

import datetime
import gzip
import hashlib
import io
import unicodedata
from pathlib import Path

import polars as pl
import pytest
import xlsxwriter

import voisin as vs
from tests.table.forms import EXPECTED, HEADER, ROWS, changed, ods, ods_rows, read, saved, text, xlsx

pytestmark = pytest.mark.usefixtures("either_path")

TABLE = [HEADER, *ROWS]
CLEAN = text(TABLE)
FRENCH = text([HEADER, *changed("prix", lambda cell: cell.replace(".", ","))], ";")
NUMBERED = [[str(number), *row] for number, row in enumerate(ROWS, 1)]
UNITS = ["", "ans", "€", "", "", "", ""]
TOTALS = ["Total", "175", "13313.025", "", "", "", "3"]
BLANK = [""] * 7


def write_table():
    def quoted(cell, column):
        return cell or "NA" if column in (2, 3, 7) else '"' + cell.replace('"', '\\"') + '"'

    rows = [" ".join(quoted(cell, column) for column, cell in enumerate(row)) for row in NUMBERED]
    return text([HEADER], " ", quote_all=True) + "\n".join(rows)


SAME = {
    "clean": (CLEAN, []),
    "semicolons and decimal commas": (FRENCH, []),
    "tabs": (text(TABLE, "\t"), []),
    "bars": (text(TABLE, "|"), []),
    "every cell quoted": (text(TABLE, quote_all=True), []),
    "Windows line ends": (text(TABLE, end="\r\n"), []),
    "old Mac line ends": (text(TABLE, end="\r"), []),
    "mixed line ends": (text(TABLE[:3], end="\r\n") + text(TABLE[3:5], end="\r") + text(TABLE[5:]), []),
    "no last line end": (CLEAN.rstrip(), []),
    "byte-order mark": (CLEAN.encode("utf-8-sig"), []),
    "UTF-16": (text(TABLE, "\t", "\r\n").encode("utf-16"), []),
    "UTF-16 with no mark": (CLEAN.encode("utf-16-le"), []),
    "cp1252": (FRENCH.encode("cp1252"), []),
    "decomposed accents": (unicodedata.normalize("NFD", CLEAN), []),
    "gzip": (gzip.compress(FRENCH.encode("cp1252")), []),
    "sep line": ("sep=;\r\n" + FRENCH, []),
    "stray spaces": (text([[f" {cell} " for cell in row] for row in TABLE], ";"), []),
    "spaces before quotes": (text(TABLE, ", ", quote_all=True), []),
    "names in capitals": (text([[name.upper() for name in HEADER], *ROWS]), []),
    "blank lines": ("\n" + text(TABLE[:3]) + "\n  \n" + text(TABLE[3:]) + "\n\n", []),
    "empty rows": (text([*TABLE[:3], BLANK, *TABLE[3:], BLANK, BLANK]), ["empty-rows"]),
    "empty columns": (text([["", *row[:2], "", *row[2:], ""] for row in TABLE]), []),
    "delimiter after each row": (text([HEADER, *([*row, ""] for row in ROWS)]), []),
    "delimiter after the header": (text([[*HEADER, ""], *ROWS]), []),
    "title": ("Clients, 2024\n\n" + CLEAN, ["title-rows"]),
    "padded title": (text([["Clients", *BLANK[1:]], BLANK], ";") + FRENCH, ["title-rows"]),
    "export details": ("Exported,2024-08-01\nRows,6\n" + CLEAN, ["title-rows"]),
    "group names": (text([["Qui", "", "Achat", "", "", "", "Suite"], *TABLE]), ["title-rows"]),
    "name in the upper row": (text([["Qui", *BLANK[2:], "y"], [*HEADER[:-1], ""], *ROWS]), ["title-rows"]),
    "units": (text([HEADER, UNITS, *ROWS]), ["units-row"]),
    "no units": (text([HEADER, ["", "-", "-", "", "", "", "-"], *ROWS]), ["units-row"]),
    "totals": (text([*TABLE, TOTALS]), ["totals-row"]),
    "totals with no label": (text([*TABLE, ["", *TOTALS[1:]]]), ["totals-row"]),
    "totals and a source": (text([*TABLE, TOTALS, [], ["Source : INSEE"]]), ["totals-row", "footer-row"]),
    "code fence": (f"```csv\n{CLEAN}```\n", ["title-rows", "footer-row"]),
    "write.csv": (text([["", *HEADER], *NUMBERED], quote_all=True), ["row-names"]),
    "write.csv2": (text([["", *HEADER], *NUMBERED], ";").replace(".", ","), ["row-names"]),
    "write.table": (write_table(), ["row-names"]),
    "write.table with commas": (text([HEADER, *NUMBERED], quote_all=True), ["row-names"]),
    "a column twice": (text([[*row, row[1]] for row in TABLE]), ["repeated-name"]),
    "a note beside": (
        text([[*HEADER, ""], [*ROWS[0], "vu"], *([*r, ""] for r in ROWS[1:])]),
        ["unnamed-column"],
    ),
}


@pytest.mark.parametrize(("content", "notices"), SAME.values(), ids=SAME)
def test_a_text_file_reads_like_the_clean_one(tmp_path, content, notices):
    assert read(saved(tmp_path, content)) == (EXPECTED, notices)


REFUSED = {
    "short row": (text([*TABLE[:3], ROWS[2][:5], *ROWS[3:]]), r"Line 4 .* 5 cells.* 7.*--uneven pad"),
    "cut short": (CLEAN[:-16], r"Line 7 .* 4 cells"),
    "long row": (CLEAN.replace("71.25", "71,25"), r"Line 3 .* 8 cells.*quotes"),
    "long row that ends empty": (
        CLEAN.replace("71.25", "71,25").replace("femme,1", "femme,", 1),
        "Line 3 .* 8",
    ),
    "long last row": (CLEAN.rstrip() + ",", "Line 7 .* 8 cells"),
    "decimal commas between commas": ("a,b\n1,2,3,4\n2,5,3,5\n", "Line 2 .* 4 cells"),
    "one row, too long": ("id,x,y\n1,2,5,a\n", "Line 2 .* 4 cells"),
    "open quote": (CLEAN.replace('A",', "A,"), "Line 2 .* 8 cells.*quotes"),
    "stray word": (CLEAN.replace("53.1", "env. 53"), r'"prix".*row 4 \(line 5 of table.csv\).*"env. 53"'),
    "stray word in the first row": (CLEAN.replace(",22,", ",vingt,"), '"âge".*row 1 .*"vingt"'),
    "no header": (text(ROWS), "Line 1 .*--header 0"),
    "either delimiter": ("id,price,lat;lon\n1,3.5,41.1;2.1\n2,7.0,42.1;2.2\n", "--delimiter semicolon"),
    "lists and a short row": (
        "id,price,tags\n" + "1,3.5,a;b\n2,7.5,a;c\n" * 5 + "3,a;b\n",
        "--delimiter comma",
    ),
    "empty": ("", "is empty"),
    "only a header": (text([HEADER]), "no rows"),
    "picture": (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "not text"),
    "web page": ("\n<!DOCTYPE html>\n<table><tr><td>1,5</td></tr></table>\n", "web page or XML"),
    "cut gzip": (gzip.compress(CLEAN.encode())[:-20], "damaged or incomplete"),
    "cut Parquet": (b"PAR1" + bytes(100), "damaged or incomplete"),
}


@pytest.mark.parametrize(("content", "message"), REFUSED.values(), ids=REFUSED)
def test_what_cannot_be_settled_is_refused_with_its_cause(tmp_path, content, message):
    with pytest.raises(vs.VoisinError, match=message):
        read(saved(tmp_path, content))


def test_options_settle_the_layout(tmp_path):
    uneven = saved(tmp_path, "a,b,c\n1,2,3\n4,5\n6,7,8\n")
    assert read(uneven, uneven="pad") == (
        {"a": [1, 4, 6], "b": [2, 5, 7], "c": [3, None, 8]},
        ["uneven-rows"],
    )
    assert read(uneven, uneven="skip")[0] == {"a": [1, 6], "b": [2, 7], "c": [3, 8]}
    assert read(saved(tmp_path, "5,1\n2,7\n"), header=0)[0] == {"v1": [5, 2], "v2": [1, 7]}
    assert read(saved(tmp_path, "x,y\nu,v\na,b\n"), header=2)[0] == {"u": ["a"], "v": ["b"]}
    assert read(saved(tmp_path, CLEAN.encode("mac-roman")), encoding="mac-roman")[0] == EXPECTED
    with pytest.raises(vs.VoisinError, match="--encoding"):
        read(saved(tmp_path, CLEAN.encode("cp1252")), encoding="utf-8")


@pytest.mark.parametrize(
    ("content", "names", "rows"),
    [
        ("pays,2019,2020\nFrance,1.5,2.5\nItalie,3.5,1.5\n", ("pays", "2019", "2020"), 2),
        ("0,1,2\n5,3,9\n4,8,1\n", ("0", "1", "2"), 2),
        ("firm,x,y\nShell,1,5\nEni,2,8\nBP,9,1\nTotal,4,2\n", ("firm", "x", "y"), 4),
        ("grade,x\nGood,1\nAverage,5\nPoor,2\nAverage,3\n", ("grade", "x"), 4),
        ("name,x,y\nAnn Lee,1,2\nBo Li,2,3\nCy Wu,3,4\nDi Ma,,\n", ("name", "x", "y"), 4),
        ("a,b,c\nNA,NA,u\n1,2,v\n3,4,w\n", ("a", "b", "c"), 3),
        ("x\n1\n\n3\n\n", ("x",), 3),
        ('a,b\n1,"two\n\nlines"\n2,5\'10"\n', ("a", "b"), 2),
        ("prix\n1,5\n2\nNA\n1 200,5\n", ("prix",), 4),
        ("prix, en euros;taille, cm\n1,5;2,5\n2,5;3,5\n", ("prix, en euros", "taille, cm"), 2),
        pytest.param("prix\n" + "1\n2\n" * 150 + "1,5\n", ("prix",), 301, id="late decimal comma"),
        ("cut\nGood\nVery Good\n", ("cut",), 2),
        ("floor area\n120\n95\n", ("floor area",), 2),
        ("x^2,y\n1,2\n3,4\n", ("x^2", "y"), 2),
    ],
)
def test_data_is_not_mistaken_for_decoration(tmp_path, content, names, rows):
    table = vs.read_table(saved(tmp_path, content))
    assert (table.names, len(table), table.notices) == (names, rows, [])


def test_different_columns_with_one_name_are_both_kept_and_neither_is_guessed(tmp_path):
    table = vs.read_table(saved(tmp_path, "x,y,x\n1,2,3\n4,5,6\n"))
    assert table.names == ("x (1)", "y", "x (2)")
    with pytest.raises(vs.VoisinError, match='no column "x"'):
        table.column("x")


def test_rows_keep_their_numbers_and_lines(tmp_path):
    path = saved(tmp_path, 'Title\n\na,b,c\n1,"x\ny",1\n\n2,z,2\n3,z,oops\n')
    table = vs.read_table(path)
    assert (table.source, table.checksum) == ("table.csv", hashlib.sha256(path.read_bytes()).hexdigest())
    assert (table.row_numbers.tolist(), table.lines.tolist()) == ([1, 2, 3], [4, 7, 8])
    assert table.column("A ").values.tolist() == [1, 2, 3]
    with pytest.raises(vs.VoisinError, match=r"row 3 \(line 8 "):
        table.take([2, 0]).column("c")


def test_standard_input_and_parquet(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(FRENCH.encode("cp1252"))))
    assert read("-") == (EXPECTED, [])
    pl.read_csv(CLEAN.encode(), try_parse_dates=True).write_parquet(tmp_path / "a[1].parquet")
    assert read(tmp_path / "a[1].parquet") == (EXPECTED, [])


def test_workbooks(tmp_path):
    dated = changed("date", datetime.date.fromisoformat)
    assert read(xlsx(tmp_path, data=[HEADER, *dated])) == (EXPECTED, [])
    assert read(ods(tmp_path, ods_rows(TABLE))) == (EXPECTED, [])
    dressed = [[], ["", "Clients"], [], *(["", *row] for row in [HEADER, UNITS, *dated, [], TOTALS])]
    book = xlsx(tmp_path, notes=[["Lisez-moi"], ["Données de 2024"]], data=dressed)
    assert read(book) == (EXPECTED, ["sheet-chosen", "title-rows", "units-row", "totals-row"])
    assert vs.read_table(book).lines[0] == 6


def test_text_in_a_sheet_has_no_usual_decimal_mark(tmp_path):
    with pytest.raises(vs.VoisinError, match="--decimal"):
        read(ods(tmp_path, ods_rows([["a"], ["16.100"], ["3.500"]])))
    assert read(ods(tmp_path, ods_rows([["a", "b"], ["16.100", "2,5"]])))[0] == {"a": [16100], "b": [2.5]}


def test_names_are_found_however_their_words_are_joined():
    table = vs.read_table({"SibSp": 1, "int_rate": 2, "x15": 3})
    assert [table.find(name) for name in ("Sib Sp", "Int.Rate", "x1.5")] == ["SibSp", "int_rate", None]


def test_a_merged_cell_counts_for_each_of_its_rows(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "merged.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column("C2", ["x", 1, 2, 3, 4])
        sheet.write("B2", "region")
        sheet.merge_range("B3:B5", "nord")
    assert read(tmp_path / "merged.xlsx")[0] == {"region": ["nord"] * 3 + [None], "x": [1, 2, 3, 4]}


def test_a_merged_cell_in_ods(tmp_path):
    rows = ods_rows([["", "x", "region"], ["", "1", "nord"], ["", "2"], ["", "3"], ["", "4", "sud"]])
    merged = rows.replace("><text:p>nord", ' table:number-rows-spanned="2"><text:p>nord')
    gap = '<table:table-row table:number-rows-repeated="2"><table:table-cell/></table:table-row>'
    assert read(ods(tmp_path, gap + merged))[0]["region"] == ["nord", "nord", None, "sud"]


def test_an_old_excel_workbook():
    """The table under a title, with real dates and truth values, and one "femme" merged over two rows."""
    assert read(Path(__file__).with_name("table.xls")) == (EXPECTED, ["title-rows"])


def test_a_sheet_is_chosen_by_name_or_number_and_never_guessed_between_equals(tmp_path):
    book = xlsx(tmp_path, new=TABLE[:3], Données=TABLE)
    assert read(book, sheet="données")[0] == read(book, sheet=2)[0] == EXPECTED
    with pytest.raises(vs.VoisinError, match=r"new, Données.*--sheet"):
        read(book)
    with pytest.raises(vs.VoisinError, match='Did you mean "Données"'):
        read(book, sheet="donnees")
