"""Formulas, errors and dates in a sheet, and workbooks that are damaged."""

import datetime
import io
import random
import re
import zipfile

import openpyxl
import pandas as pd
import pytest
import xlsxwriter

import voisin as vs
from tests.table.forms import ods, ods_rows, read, saved, xlsx
from tests.table.random_tables import damage, random_columns, read_cells
from voisin.table.read import workbooks


def with_formulas(folder, value=0, rows=range(1, 6)):
    with xlsxwriter.Workbook(folder / "f.xlsx") as book:
        book.add_worksheet("notes").write_formula(0, 0, "=1+1")
        sheet = book.add_worksheet("data")
        sheet.write_row(0, 0, ["name", "a", "b"])
        for row in range(1, 6):
            sheet.write_row(row, 0, ["abcde"[row - 1], row, 7])
        for row in rows:
            sheet.write_formula(row, 2, f"=B{row}/2", None, value(row) if callable(value) else value)
        if 6 in rows:
            sheet.write(6, 0, "Total")
    return folder / "f.xlsx"


def parts_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def zipped(parts):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, part in parts.items():
            archive.writestr(name, part)
    return content.getvalue()


def edited(path, pattern, replacement):
    path.write_bytes(
        zipped({name: re.sub(pattern, replacement, part) for name, part in parts_of(path).items()})
    )
    return path


@pytest.mark.parametrize("piece", [50, 1 << 20])
def test_formulas_that_a_program_left_at_zero(tmp_path, monkeypatch, piece):
    monkeypatch.setattr(workbooks, "_PIECE", piece)
    with pytest.raises(vs.VoisinError, match=r"5 formulas .* never calculated, in cells C2, C3.*save it"):
        vs.read_table(with_formulas(tmp_path))


@pytest.mark.parametrize("cells", [[["a", "b"], [1, "=A2/2"]], [["a", "b"], ["=1", "=2"]], [["=1"]]])
def test_formulas_without_values(tmp_path, cells):
    book = openpyxl.Workbook()
    for row in cells:
        book.active.append(row)
    book.save(tmp_path / "f.xlsx")
    with pytest.raises(vs.VoisinError, match="never calculated"):
        vs.read_table(tmp_path / "f.xlsx")


def test_a_formula_without_a_value_in_ods(tmp_path):
    top = ods_rows([["a", "b"], ["1", "2"], ["3", "4"]])
    row = ods_rows([["5"]]).replace(
        "</table:table-row>", '<table:table-cell table:formula="of:=1"{}</table:table-row>'
    )
    with pytest.raises(vs.VoisinError, match=r"1 formula .* in cell B4\."):
        vs.read_table(ods(tmp_path, top + row.format("/>")))
    assert read(ods(tmp_path, top + row.format("><text:p/></table:table-cell>")))[0]["b"] == [2, 4, None]


def test_formulas_that_do_no_harm(tmp_path):
    assert read(with_formulas(tmp_path, lambda row: row - 1))[0]["b"] == [0, 1, 2, 3, 4]
    assert read(with_formulas(tmp_path, rows=[6]))[0]["b"] == [7] * 5
    calculated = edited(with_formulas(tmp_path), b'fullCalcOnLoad="1"', b"")
    assert read(calculated)[0]["b"] == [0] * 5
    empty_texts = edited(calculated, rb"><f>(B[12]/2)</f><v>0</v>", rb' t="str"><f>\1</f><v></v>')
    assert read(empty_texts)[0]["b"] == [None, None, 0, 0, 0]


@pytest.mark.parametrize(
    "error", ["#FIELD!", "#BLOCKED!", "#CONNECT!", "#BUSY!", "#PYTHON!", "#NOT_YET_INVENTED!"]
)
def test_newer_errors_are_missing(tmp_path, error):
    path = xlsx(tmp_path, data=[["k", "n"], ["a", 1], [12345, 2], ["b", 3]])
    edited(path, b"><v>12345<", b' t="e"><v>' + error.encode() + b"<")
    assert read(path)[0]["k"] == ["a", None, "b"]


DAYS = [datetime.date(2023, 1, 1) + datetime.timedelta(n) for n in range(45)]


@pytest.mark.parametrize("written", ["%d/%m/%Y", "%m/%d/%Y"])
def test_half_converted_dates(tmp_path, written):
    cells = [
        day.strftime(written) if day.day > 12 else datetime.date(2023, day.day, day.month) for day in DAYS
    ]
    table = vs.read_table(xlsx(tmp_path, data=[["day", "n"], *([cell, 1] for cell in cells)]))
    for source in (table, vs.read_table(pd.DataFrame({"day": cells}))):
        with pytest.raises(vs.VoisinError, match=r'swapped .* row 2\b.*"2023-02-01'):
            source.column("day")
    assert table.column("n").values.sum() == 45


@pytest.mark.parametrize("is_text", [lambda day: day.day == 20, lambda day: day.day > 5])
def test_dates_and_texts_that_agree_are_read(tmp_path, is_text):
    rows = [[day.strftime("%d/%m/%Y") if is_text(day) else day, 1] for day in DAYS]
    assert read(xlsx(tmp_path, data=[["day", "n"], *rows]))[0]["day"] == list(range(19358, 19403))


@pytest.mark.parametrize("seed", range(6))
def test_a_random_table_reads_back(tmp_path, seed):
    columns = random_columns(seed, digits=15)
    path = xlsx(tmp_path, data=[list(columns), *zip(*columns.values(), strict=True)])
    assert read_cells(path) == columns


@pytest.mark.parametrize(
    ("pattern", "replacement"),
    [
        (b'r="B2"', b'r = "xfd1048576"'),
        (rb'<row r="2".*?</row>', b'<row r="1000000">' + b"<c/>" * 9000 + b"<c><v>1</v></c></row>"),
    ],
    ids=["spelling", "no references"],
)
def test_a_far_cell_is_refused_however_it_is_written(tmp_path, pattern, replacement):
    with pytest.raises(vs.VoisinError, match="limit"):
        vs.read_table(edited(xlsx(tmp_path, data=[["a", "b"], [1, 2]]), pattern, replacement))


def test_a_text_copied_beyond_measure_is_not_read_in_this_process(tmp_path):
    def measured(path):
        return workbooks.scan_workbook(path.read_bytes(), "a").measured

    path = xlsx(tmp_path, data=[["a", "b"], [1, 2]])
    assert measured(path) and not measured(edited(path, b"<t>a<", b"<t>" + b"a" * 200_000 + b"<"))
    row = ods_rows([["a" * 2000]])
    assert measured(ods(tmp_path, row))
    assert not measured(ods(tmp_path, row.replace("-row>", '-row table:number-rows-repeated="900000">', 1)))


def test_a_damaged_xls_file(tmp_path):
    with pytest.raises(vs.VoisinError, match="damaged"):
        vs.read_table(saved(tmp_path, b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + b"\xff" * 2000))


def damaged_workbook(parts, rng):
    """Mostly in the XML, since the checksums of the archive would stop anything else at once."""
    if rng.random() < 0.1:
        return damage(zipped(parts), rng)
    name = rng.choice([name for name in parts if re.search("sheet|content|workbook|shared|styles", name)])
    return zipped(parts | {name: damage(parts[name], rng)})


def sound_workbooks(folder):
    repeated = (
        '<table:table-row table:number-rows-repeated="2"><table:table-cell table:number-rows-spanned="2" '
    )
    repeated += (
        'table:number-columns-repeated="2" office:value-type="float" office:value="1"/></table:table-row>'
    )
    return [
        parts_of(with_formulas(folder, lambda row: row)),
        parts_of(xlsx(folder, data=[["day", "k"], *([day, "a"] for day in DAYS[:5])])),
        parts_of(ods(folder, ods_rows([["a", "b"], ["1", "2"]]) + repeated)),
    ]


def test_damage_ends_in_a_table_or_a_message(tmp_path, monkeypatch):
    def handed_over(*arguments):
        raise vs.VoisinError("Another process would read it.")

    monkeypatch.setattr(workbooks, "isolated", handed_over)
    rng, books, refused = random.Random(0), sound_workbooks(tmp_path), 0
    for _ in range(150):
        try:
            read(saved(tmp_path, damaged_workbook(rng.choice(books), rng)))
        except vs.VoisinError:
            refused += 1
    assert 15 < refused < 145


def test_durations_of_a_day_or_more_in_ods_are_hours_too(tmp_path):
    cell = '<table:table-cell office:value-type="time" office:time-value="{}"/>'
    rows = (f"<table:table-row>{cell.format(t)}</table:table-row>" for t in ("PT08H30M00S", "PT36H15M00S"))
    assert read(ods(tmp_path, ods_rows([["wait"]]) + "".join(rows)))[0] == {"wait": [8.5, 36.25]}


def test_a_postcode_keeps_the_zero_that_its_format_shows(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        for place, (name, shown) in enumerate({"price": "0.00", "postcode": "00000"}.items(), 1):
            sheet.write_column(2, place, [name, 1000, 69001, 75011], book.add_format({"num_format": shown}))
        # One in a title, above the prices.
        sheet.write(0, 1, 1000, book.add_format({"num_format": "00000"}))
    table = vs.read_table(tmp_path / "a.xlsx")
    assert [column.levels for column in table.columns(table.names)] == [(), ("01000", "69001", "75011")]
    assert vs.read_table(tmp_path / "a.xlsx", numeric="postcode").column("postcode").values[0] == 1000
