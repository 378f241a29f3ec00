import gzip

import polars as pl
import pytest
import xlsxwriter

import voisin as vs
from tests.table.forms import ods, saved, xlsx
from voisin.table import options
from voisin.table.read import parquet
from voisin.table.read.tables import read_parts


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda: "a," * options.MOST_COLUMNS + "a\n", "100,001 columns"),
        (
            lambda: "a,b\n" + "1,2\n" * 300_000 + "1," + "x" * (options.LONGEST_CELL + 1),
            "Line 300002 .* 131,072",
        ),
        (lambda: "a,b\n1," + "x" * options.LONGEST_LINE, "more than 8 MB"),
        (lambda: ",".join(f"c{n}" for n in range(20_000)) + "\n1" * 1000, "far fewer than 20,000 cells"),
    ],
)
def test_text_past_a_limit(tmp_path, content, message):
    with pytest.raises(vs.VoisinError, match=message):
        vs.read_table(saved(tmp_path, content()))


def test_an_archive_that_swells(tmp_path, monkeypatch):
    monkeypatch.setattr(options, "FREELY_UNPACKED", 1000)
    path = saved(tmp_path, gzip.compress(b"a,b\n" + b"1,2\n" * 500_000))
    with pytest.raises(vs.VoisinError, match="unpacks to more than"):
        next(read_parts(path))
    monkeypatch.setattr(options, "MOST_EXPANSION", 1)
    with pytest.raises(vs.VoisinError, match="unpacks to more than"):
        vs.read_table(xlsx(tmp_path, data=[["a"], [1]]))


@pytest.mark.parametrize("filled", [True, False])
def test_a_far_cell_counts_only_if_it_is_filled(tmp_path, filled):
    with xlsxwriter.Workbook(tmp_path / "far.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["a", 1])
        sheet.write(5000, 16_383, "x" if filled else None, book.add_format({"bold": True}))
    if filled:
        with pytest.raises(vs.VoisinError, match="5,001 rows and 16,384 columns"):
            vs.read_table(tmp_path / "far.xlsx")
    else:
        assert len(vs.read_table(tmp_path / "far.xlsx")) == 1


def test_repeated_cells_in_ods(tmp_path):
    cell = '<table:table-cell table:number-columns-repeated="90" office:value-type="float" office:value="1"/>'
    path = ods(tmp_path, f'<table:table-row table:number-rows-repeated="1000000">{cell}</table:table-row>')
    with pytest.raises(vs.VoisinError, match="1,000,000 rows and 90 columns"):
        vs.read_table(path)


def test_parquet_too_large_to_hold_still_streams(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "MOST_PARQUET_CELLS", 50)
    monkeypatch.setattr(parquet, "_CELLS_AT_ONCE", 40)
    pl.DataFrame({"a": range(100)}).write_parquet(tmp_path / "a.parquet")
    with pytest.raises(vs.VoisinError, match="limit is 50 cells"):
        vs.read_table(tmp_path / "a.parquet")
    starts = [(part.row_numbers[0], part.share_read) for part in read_parts(tmp_path / "a.parquet")]
    assert starts == [(1, 0.4), (41, 0.8), (81, 1)]
