import datetime
import decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

import voisin as vs
from tests.table.forms import cells_of, read, saved, text
from voisin.table.column import ColumnType, level_key
from voisin.table.types import bulk

pytestmark = pytest.mark.usefixtures("either_path")

NUMBER, CATEGORY = ColumnType("number"), ColumnType("category")
JANUARY_31 = 19753


@pytest.fixture
def column(tmp_path):
    def column(cells, delimiter=",", known=None, beside="7", **options):
        rows = [["i", "x", "other"], *([str(n), cell, beside] for n, cell in enumerate(cells))]
        return vs.read_table(saved(tmp_path, text(rows, delimiter)), **options).column("x", known)

    return column


@pytest.mark.parametrize(
    ("cells", "delimiter", "values"),
    [
        (["1,234.5", "12", "1,000,000"], ",", [1234.5, 12, 1e6]),
        (["1.234,5", "1.234", "12"], ";", [1234.5, 1234, 12]),
        (["1 234,5", "1\u00a0234", "12\u202f000,25", "3"], ";", [1234.5, 1234, 12000.25, 3]),
        (["1'234.5", "2"], ";", [1234.5, 2]),
        (["1.234", "2.500"], ",", [1.234, 2.5]),
        (["1,234", "2,500"], ";", [1.234, 2.5]),
        (["1,5", "2.5", "3"], ";", [1.5, 2.5, 3]),
        (["12,3 %", "0", "-5 %"], ";", [0.123, 0, -0.05]),
        (["$1,200.50", "-$3", "($4.00)", "5"], ",", [1200.5, -3, -4, 5]),
        (["1 200,50 €", "-3,00 €"], ";", [1200.5, -3]),
        (["3.5 kg", "4 kg", "5kg"], ",", [3.5, 4, 5]),
        (["−1.5", "2.5-", "+3", "１２", ".5", "1E-3"], ",", [-1.5, -2.5, 3, 12, 0.5, 0.001]),
        (["1", "NA", "N/A", "NaN", "?", "#DIV/0!", "#VALEUR!", "-", "none"], ",", [1, *[None] * 8]),
    ],
)
def test_numbers(column, cells, delimiter, values):
    assert cells_of(column(cells, delimiter)) == values


@pytest.mark.parametrize(
    "cell",
    [
        *("2024-01-31", "2024/1/31", "31/01/2024", "1/31/24", "31.01.2024", "31-Jan-24", "January 31, 2024"),
        *("mercredi 31 janvier 2024", "31 janv. 2024", "2024-01-31T01:30:00+01:30", "1/31/2024 12:00 AM"),
    ],
)
def test_dates(column, cell):
    found = column([cell, "", cell])
    assert (found.type.kind, cells_of(found)) == ("date", [JANUARY_31, None, JANUARY_31])


@pytest.mark.parametrize(
    ("cells", "delimiter", "message"),
    [
        (["1,234", "12,500", "3"], ",", '"1,234".*--decimal'),
        (["3", "1.234", "12.500"], ";", 'row 2 .*"1.234".*--decimal'),
        (["1,5", "2.5", "1.234"], ";", "--decimal"),
        (["01/02/2024", "03/04/2024"], ",", "--date-order"),
        (["31/01/2024", "30/01/2024", "01/31/2024"], ",", "row 3 .*dmy"),
        (["2024-01-31", "2024-02-30", "2024-03-01"], ",", 'dates.*"2024-02-30"'),
        (["1", "inf", "2"], ",", "row 2 .*infinite"),
        (["1", "1e999", "2"], ",", "infinite"),
        (["5%", "6%", "7"], ",", "row 3 .*unit"),
        (["€5", "€6", "$7"], ",", "row 3 .*unit"),
        (["5k", "6k", "800"], ",", "row 3 .*unit"),
        (["0", "1", "2", "3+", "3+"], ",", '"3\\+".*--categorical'),
        ([*map(str, range(12)), *["absent"] * 20], ",", '"absent".*--missing'),
    ],
)
def test_a_doubt_is_never_settled_in_silence(column, cells, delimiter, message):
    with pytest.raises(vs.VoisinError, match=message):
        column(cells, delimiter)


def test_options_and_other_columns_settle_a_doubt(column):
    assert cells_of(column(["1,234"], decimal="point")) == cells_of(column(["1,234"], beside="2.5")) == [1234]
    assert cells_of(column(["1.234"], ";", beside="2,5")) == [1234]
    assert cells_of(column(["1.234"], ";", beside="2.5")) == [1.234]
    assert cells_of(column(["01/02/2024"], date_order="dmy")) == [JANUARY_31 + 1]
    assert cells_of(column(["01/02/2024"], beside="12/25/2024")) == [JANUARY_31 - 29]
    assert cells_of(column(["1", "abs", "-999", "-999.0"], missing=["abs", "-999"])) == [1, None, None, None]
    assert column(["EU", "NA"], not_missing="NA").levels == ("EU", "NA")


def test_a_delimiter_against_the_other_columns_settles_nothing(column):
    with pytest.raises(vs.VoisinError, match="--decimal"):
        column(["1.234", "2.500"], beside="2,5")


def test_a_doubt_is_seen_however_late_it_comes(column):
    with pytest.raises(vs.VoisinError, match=r"row 21 .*--decimal"):
        column([*map(str, range(20)), "1,234"], ";", beside="2.5")


def test_a_known_type_reads_another_convention_rightly(column):
    french, english = column(["1,5"], ";").type, column(["1.5"]).type
    assert cells_of(column(["2.125"], known=french)) == cells_of(column(["2,125"], ";", english)) == [2.125]
    assert cells_of(vs.read_table({"x": "2,125"}).column("x", french)) == [2.125]
    assert cells_of(column(["2.125"], ";", column(["1.234,5"], ";").type)) == [2125]
    assert cells_of(column(["01/02/2024"], known=column(["31/01/2024"]).type)) == [JANUARY_31 + 1]


def test_a_known_type_refuses_what_does_not_fit(column):
    with pytest.raises(vs.VoisinError, match='"x", row 2: "a" is not a number'):
        vs.read_table({"x": [1, "a"]}).column("x", NUMBER)
    with pytest.raises(vs.VoisinError, match="not a date"):
        column(["45000"], known=ColumnType("date"))
    shares = column(["12%"]).type
    assert cells_of(column(["0.12"], known=shares)) == [0.12]
    with pytest.raises(vs.VoisinError, match="no % sign"):
        column(["12"], known=shares)


@pytest.mark.parametrize(
    ("cells", "levels"),
    [
        (["10", "2", " 2"], (2, 10)),
        (["01", "1", "2"], ("01", "1", "2")),
        (["1", "1", "1.0", "0"], (0, 1)),
        (["homme", "Homme", "homme ", "Femme", "homme."], ("Femme", "homme")),
        (["VRAI", "FAUX", "VRAI", "TRUE"], ("FAUX", "VRAI")),
        (["None", "Some", "NA", "?"], ("None", "Some")),
        (["Côte-d'Or", "Côte–d’Or", "Côte-d'Or"], ("Côte-d'Or",)),
        (["a", "a", "a\0", "\ufeffa", "a\u200b"], ("a",)),
        (["AA", "Aa", "aa"], ("AA", "Aa", "aa")),
    ],
)
def test_levels_are_as_written(column, cells, levels):
    found = column(cells, known=CATEGORY).levels
    assert [(type(level), level) for level in found] == [(type(level), level) for level in levels]


def test_letter_case_once_kept_is_kept_for_new_rows(column):
    known = column(["A", "a"], keep_case=True).type
    assert column(["a", "A", "A"], known=known).values.tolist() == [1, 0, 0]


def test_truth_values_stand_for_1_and_0_among_no_other_number(column):
    assert cells_of(column(["True", "FAUX", "", "1", " vrai"], known=NUMBER)) == [1, 0, None, 1, 1]
    for cells in (["True", "38"], ["no", "1"]):
        with pytest.raises(vs.VoisinError, match=f'"{cells[0]}" is not a number'):
            column(cells, known=NUMBER)


def test_level_keys():
    groups = [
        [1, 1.0, "1", "1,0", "1.00"],
        [True, "VRAI", "true", "Yes", "oui"],
        [0.5, "0,50"],
        ["01"],
        ["1e3"],
    ]
    keys = [set(map(level_key, group)) for group in groups]
    assert [len(group) for group in keys] == [1] * 5
    assert len(set.union(*keys)) == 5


def test_titanic_from_any_source(examples):
    frame = pd.read_csv(examples / "titanic.csv")
    expected, notices = read(examples / "titanic.csv")
    assert notices == []
    assert (expected["age"].count(None), len(set(expected["ticket"]))) == (177, 681)
    polars = pl.from_pandas(frame)
    for source in (
        frame,
        frame.astype(object),
        frame.convert_dtypes(),
        polars,
        polars.lazy(),
        polars.to_arrow(),
    ):
        assert read(source) == (expected, [])
    assert read(frame.to_dict("records"))[0] == read(frame.to_dict("list"))[0] == expected


def test_every_librarys_missing_value_is_missing():
    frame = pd.DataFrame({"n": [1.5, None, np.nan, pd.NA], "c": ["a", None, np.nan, pd.NA]}, dtype=object)
    assert read(frame)[0] == {"n": [1.5, None, None, None], "c": ["a", None, None, None]}


def test_a_frames_own_types_are_kept():
    day = datetime.date(2024, 1, 31)
    frame = pd.DataFrame({"b": [True, False], "c": pd.Categorical([3, 1]), "f": [0.5, 2.0]})
    frame["d"] = pd.to_datetime([day, None])
    frame["z"] = frame["d"].dt.tz_localize("UTC").dt.tz_convert("Europe/Paris")
    frame["m"] = [decimal.Decimal("1.5"), None]
    table = vs.read_table(frame)
    assert [column.levels for column in table.columns("bc")] == [(False, True), (1, 3)]
    assert table.column("f", CATEGORY).levels == (0.5, 2.0)
    assert list(map(cells_of, table.columns("dzm"))) == [[JANUARY_31, None]] * 2 + [[1.5, None]]
    for row in (frame.iloc[:1], frame.iloc[0], frame.iloc[0].to_dict(), pl.from_pandas(frame).head(1)):
        assert list(map(cells_of, vs.read_table(row).columns("bfdz"))) == [
            ["true"],
            [0.5],
            *[[JANUARY_31]] * 2,
        ]


def test_identifiers_read_alike_when_too_many_to_compare(column, monkeypatch):
    cells = ["NA", "", *(f" id{number % 2500}" for number in range(3000))]
    expected = column(cells)
    monkeypatch.setattr(bulk, "_MOST_LEVELS_COMPARED", 100)
    found = column(cells)
    rows = np.r_[:10, 2500:2600]
    assert found.tally(rows) == expected.tally(rows) == (108, 100)
    assert found.levels == expected.levels
    np.testing.assert_array_equal(found.values, expected.values)


@pytest.mark.parametrize("source", [dict, pd.DataFrame, pl.DataFrame])
def test_compact_dates_among_numbers_may_start_with_a_gap(source):
    column = vs.read_table(source({"day": [None, 20240131, 20240201]})).column("day")
    assert cells_of(column) == [None, JANUARY_31, JANUARY_31 + 1]


def test_what_is_no_table_is_refused():
    with pytest.raises(vs.VoisinError, match="ndarray"):
        vs.read_table(np.zeros((2, 2)))
    with pytest.raises(vs.VoisinError, match='"a" and "b" differ in length'):
        vs.read_table({"a": [1, 2], "b": [1]})
    with pytest.raises(vs.VoisinError, match="no file"):
        vs.read_table("~absent/table.csv")


def test_a_name_typed_without_its_extension_is_completed(tmp_path):
    saved(tmp_path, "a\n1\n", "manchots.csv")
    with pytest.raises(vs.VoisinError, match=r'Did you mean "manchots.csv"'):
        vs.read_table(tmp_path / "manchots")


def test_labels_that_start_with_a_number_are_levels(tmp_path):
    table = vs.read_table({"style": ["1Story", "2Story", "1Story", "Split"] * 5})
    assert (table.column("style").levels, table.notices) == (("1Story", "2Story", "Split"), [])


@pytest.mark.parametrize("end", ["3+", "3 et plus", ">= 3"])
def test_a_short_scale_with_an_open_end_is_a_category(end):
    table = vs.read_table({"children": ["0", "1", "2", end] * 5})
    assert table.column("children").levels == ("0", "1", "2", end)
    assert [notice.code for notice in table.notices] == ["mixed-column"]


@pytest.mark.parametrize("unit", ["s", "ns"])
def test_a_duration_is_in_days_in_a_batch_as_in_one_row(unit):
    frame = pd.DataFrame({"wait": np.array([12, 36, "NaT"], "m8[h]").astype(f"m8[{unit}]"), "n": 1})
    assert (read(frame)[0]["wait"], read(frame[:1])[0]["wait"]) == ([0.5, 1.5, None], [0.5])


def test_na_is_reported_only_where_it_could_be_a_level():
    table = vs.read_table({"n": ["1", "NA"], "region": ["EU", "NA"]})
    table.columns(table.names)
    assert list(map(str, table.notices)) == ['In column "region", 1 cell was read as missing: NA.']


def test_a_zone_is_kept_beside_the_instant(column):
    texts = ["2024-01-31T01:00:00+01:00", "2024-07-31T02:00:00+02:00", ""]
    frame = pd.DataFrame({"x": pd.to_datetime(texts, utc=True).tz_convert("Europe/Paris")})
    frames = (frame, frame.astype(object), pl.from_pandas(frame))
    for found in (column(texts), *(vs.read_table(source).column("x") for source in frames)):
        assert cells_of(found) == [JANUARY_31, JANUARY_31 + 182, None]
        np.testing.assert_array_equal(found.offsets, [1, 2, np.nan])
    mixed = column(["2024-01-31 10:00Z", "20240131T1000Z", "2024-01-31 10:00 -03:30", "2024-01-31"])
    np.testing.assert_array_equal(mixed.offsets, [0, 0, -3.5, np.nan])
    assert column(["2024-01-31 10:00"]).offsets is None


@pytest.mark.parametrize(
    "written",
    ["%F %T", "%FT%T.%fZ", "%FT%T,%f-03:30", "%d/%m/%y %H:%M", "%m/%d/%Y %I:%M:%S %p", "%d %b %Y, %H:%M"],
)
def test_times_in_bulk_are_those_of_each_cell(written):
    moments = pd.to_datetime(np.random.default_rng(0).integers(10**15, size=150), unit="us")
    texts = [*moments.strftime(written), None, "n/a", "2024-01-31", "2024-01-31 8h30"]
    tables = vs.read_table({"x": texts}), vs.read_table(pl.DataFrame({"x": texts}))
    np.testing.assert_equal(*(vars(table.column("x")) for table in tables))
    assert tables[0].notices == tables[1].notices != []
    with pytest.raises(vs.VoisinError, match='row 155 has "2024-01-31 24:10"'):
        vs.read_table(pl.DataFrame({"x": [*texts, "2024-01-31 24:10"]})).column("x")


def test_an_instant_that_stands_for_a_gap_is_missing_in_bulk_too():
    texts = ["1900-01-01 00:00:00", *(f"2024-01-31 {n % 24}:{n % 60:02}" for n in range(150))]
    found = read(pl.DataFrame({"x": texts}), missing=texts[:1])
    assert found == read({"x": texts}, missing=texts[:1]) and found[0]["x"][:2] == [None, JANUARY_31]


@pytest.mark.parametrize("written", ["{} €", "{}\u00a0%", "€ {}", "{} kg", "{} m2"])
def test_numbers_with_a_unit_are_not_read_one_by_one(monkeypatch, written):
    texts = [written.format(f"{n} {n:03},5") for n in range(1, 200)]
    expected, read_column, sizes = vs.read_table({"x": texts}).column("x"), bulk.read_column, []
    monkeypatch.setattr(bulk, "read_column", lambda raw: sizes.append(len(raw.cells)) or read_column(raw))
    np.testing.assert_equal(vars(vs.read_table(pl.DataFrame({"x": texts})).column("x")), vars(expected))
    assert sizes == [12]


@pytest.mark.parametrize("last", ["x", None, np.nan, 7, datetime.date(2024, 1, 31), "\ud800"])
def test_a_long_column_of_python_texts_reads_alike_through_polars(monkeypatch, last):
    frame = pd.DataFrame({"x": pd.Series([*(f"id {n}" for n in range(600)), last], dtype=object)})
    expected = read(frame)
    monkeypatch.setattr("voisin.table.cells._VERY_LONG", 10)
    assert read(frame) == expected
