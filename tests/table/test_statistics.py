"""The files of SPSS, Stata, SAS, R and Weka."""

import bz2
import datetime
import gzip
import importlib.util
import lzma
import pkgutil
import random
import struct
import sys
from types import SimpleNamespace

import arff
import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest

import voisin as vs
from tests.table.forms import read, saved
from tests.table.random_tables import WORDS, damage, random_columns, read_cells
from voisin import parallel
from voisin.cli import main
from voisin.table.column import ColumnType
from voisin.table.read import isolation
from voisin.table.read.statistics import tables

# liac-arff writes braces without the quotes that they need.
PLAIN_WORDS = [word for word in WORDS if "{" not in word]


@pytest.fixture(autouse=True)
def in_this_process(request, monkeypatch):
    """To start a process for each file would take most of these tests' time."""
    if "own_process" not in request.node.name:
        monkeypatch.setattr(
            tables, "isolated", lambda name, *rest: isolation.guarded(pkgutil.resolve_name(name), *rest)
        )


def written(folder, kind, columns, **options):
    path = folder / f"table.{kind}"
    write = getattr(pyreadstat, "write_sav" if kind == "zsav" else f"write_{kind}")
    write(pl.DataFrame(columns), path, **options, **({"compress": True} if kind == "zsav" else {}))
    return path


# R's serialisation, written here from its manual so that the tests can give a vector any attribute.


def integers(*values):
    return struct.pack(f">{len(values)}i", *values)


def r_text(text):
    return integers(9, -1) if text is None else integers(0x8009, len(text.encode())) + text.encode()


def r_pairs(pairs):
    named = (integers(0x402, 1) + r_text(name.replace("_dot_", ".")) + value for name, value in pairs.items())
    return b"".join(named) + integers(254)


def r(values, classes=(), **attributes):
    first = next((value for value in values if value is not None), 0.0)
    kind, cell = {
        bool: (10, lambda value: integers(-(2**31) if value is None else value)),
        int: (13, lambda value: integers(-(2**31) if value is None else value)),
        float: (14, lambda value: struct.pack(">d", np.nan if value is None else value)),
        str: (16, r_text),
        bytes: (19, bytes),
    }[type(first)]
    attributes |= {"class": r(classes)} if classes else {}
    start = integers(kind | 0x200 * bool(attributes), len(values))
    return start + b"".join(map(cell, values)) + (r_pairs(attributes) if attributes else b"")


def r_frame(columns, **attributes):
    return r(list(columns.values()), ["data.frame"], names=r(list(columns)), **attributes)


def rds(value):
    return b"X\n" + integers(2, 0x40300, 0x20300) + value


def r_column(cells):
    if isinstance(cells[0], datetime.datetime):
        return r(
            [cell and (cell - datetime.datetime(1970, 1, 1)).total_seconds() for cell in cells], ["POSIXct"]
        )
    if isinstance(cells[0], datetime.date):
        return r([cell and (cell - datetime.date(1970, 1, 1)).days for cell in cells], ["Date"])
    return r(cells)


def arff_text(columns):
    kinds = {"N": "INTEGER", "X": "REAL", "W": PLAIN_WORDS, "D": "STRING", "T": "STRING"}
    attributes = [(name, kinds[name[0]]) for name in columns]
    text = arff.dumps(
        {"relation": "r", "attributes": attributes, "data": list(zip(*columns.values(), strict=True))}
    )
    for name in columns:
        pattern = "yyyy-MM-dd" if name[0] == "D" else "'yyyy-MM-dd HH:mm:ss'"
        text = text.replace(f"{name} STRING", f"{name} date {pattern}")
    return text


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", ["sav", "zsav", "por", "dta", "sas7bdat", "xport", "rds", "arff"])
def test_a_random_table_reads_back(tmp_path, kind, seed):
    words = [word for word in PLAIN_WORDS if word.isascii() or kind != "por"]
    columns = random_columns(seed, words=words)
    if kind == "rds":
        content = rds(r_frame({name: r_column(cells) for name, cells in columns.items()}))
        path = saved(tmp_path, [bytes, gzip.compress, bz2.compress, lzma.compress][seed](content))
    else:
        path = saved(tmp_path, arff_text(columns)) if kind == "arff" else written(tmp_path, kind, columns)
    found = read_cells(path)
    assert list(found) == list(columns)
    for name, cells in columns.items():
        if name[0] == "X" and kind == "por":
            # It writes numbers in base 30.
            assert np.allclose(np.array(found[name], float), np.array(cells, float), 1e-14, 0, True)
        elif name[0] == "T":
            assert [cell and cell.replace(tzinfo=None) for cell in found[name]] == cells
        else:
            assert found[name] == cells


SURVEY = {
    "variable_value_labels": {
        "sex": {1: "Man", 2: "Woman", 9: "Refused"},
        "level": {1: "Low", 2: "Medium", 3: "High"},
        "trust": {0: "None at all", 10: "Complete", 98: "Don't know"},
    },
    "missing_ranges": {"sex": [9], "trust": [{"lo": 97, "hi": np.inf}], "age": [0]},
    "variable_measure": {"level": "ordinal", "region": "nominal", "trust": "ordinal"},
}


@pytest.fixture(scope="module")
def survey():
    rng = np.random.default_rng(0)
    columns = {"sex": [1, 2, 9], "level": [1, 2, 3], "trust": [0, 3, 7, 10, 98, 99], "region": [11, 24, 53]}
    columns = {name: np.resize(codes, 60)[rng.permutation(60)] for name, codes in columns.items()}
    columns["age"] = np.append(0, rng.integers(18, 80, 59))
    return columns | {"y": columns["level"] + 2 * (columns["sex"] == 2) + rng.normal(size=60)}


def test_labels_measures_and_missing_codes(tmp_path, survey):
    path = written(tmp_path, "sav", survey, **SURVEY)
    table = vs.read_table(path)
    sex, level, trust, region, age, _ = table.columns(table.names)
    assert (sex.levels, region.levels, trust.type.kind) == (("Man", "Woman"), (11, 24, 53), "number")
    assert [table.cells[name].order for name in ("level", "sex")] == [("Low", "Medium", "High"), ()]
    assert [np.isnan(column.values).sum() for column in (sex, level, trust, age)] == [20, 0, 20, 1]
    assert "sex (9), trust (98, 99), age (0)." in str(table.notices[0])
    kept = vs.read_table(path, not_missing=["Refused", "0"])
    assert (kept.column("sex").levels, kept.column("age").values[0]) == (("Man", "Refused", "Woman"), 0)
    assert table.take([5, 2]).column("level", ColumnType("number")).values.tolist() == [
        *survey["level"][[5, 2]]
    ]


def test_a_model_predicts_alike_from_the_file_and_its_exports(tmp_path, survey):
    path = written(tmp_path, "sav", survey, **SURVEY)
    vs.save(vs.study(path, target="y", model="linear", cv=2).model, tmp_path / "m.voisin")
    model = vs.load(tmp_path / "m.voisin")
    codes = pd.DataFrame(survey)
    labels = codes.replace(SURVEY["variable_value_labels"])
    codes.to_csv(tmp_path / "codes.csv", index=False)
    codes.astype(float).to_csv(tmp_path / "french.csv", index=False, sep=";", decimal=",")
    labels.to_csv(tmp_path / "labels.csv", index=False)
    assert main(["predict", str(tmp_path / "m.voisin"), str(path), "-o", str(tmp_path / "own.xlsx")]) == 0
    assert [source.role for source in model.recipe.sources] == [
        "category",
        "ordinal",
        "number",
        "category",
        "number",
    ]

    def prepared(rows):
        return model.recipe.matrix(model.read(rows)).tolist()

    expected = prepared(path)
    for source in ("codes.csv", "french.csv", "labels.csv", "own.xlsx"):
        assert prepared(tmp_path / source) == expected
    table = vs.read_table(path)
    for row in range(6):
        for one in (codes.iloc[[row]], labels.iloc[[row]], table.take([row])):
            assert prepared(one) == [expected[row]]


@pytest.mark.parametrize(("record", "name"), [(0, None), (1, "age"), (2, None), (40, "poids"), (999, None)])
def test_spss_names_the_weights_of_its_rows(tmp_path, record, name):
    # The text fills 38 records.
    columns = {"age": [30, 99], "why": ["x" * 300, "y"], "poids": [0.5, 2.0], "y": [1, 2]}
    about = {
        "column_labels": {"age": "In years.", "why": "Why"},
        "missing_ranges": {"age": [{"lo": 97, "hi": 99}]},
    }
    content = bytearray(written(tmp_path, "sav", columns, **about).read_bytes())
    struct.pack_into("i", content, 76, record)
    assert vs.read_table(saved(tmp_path, bytes(content))).take([1]).weighted_by == name


@pytest.mark.parametrize("kind", ["sav", "por", "dta", "sas7bdat", "xport"])
@pytest.mark.parametrize("width", [1, 6])
def test_shares_of_the_columns_make_the_same_table(tmp_path, monkeypatch, survey, kind, width):
    columns = dict([*survey.items()][:width]) | ({"why": ["x" * 300] * 60} if kind == "sav" else {})
    path = written(tmp_path, kind, dict(reversed(columns.items())), **(SURVEY if kind == "sav" else {}))
    expected, notices = read(path)
    monkeypatch.setattr(tables, "_BYTES_A_SHARE", 1)
    monkeypatch.setattr(parallel, "threads", lambda: 4)
    monkeypatch.setattr(parallel, "run", map)
    assert read(path) == (expected, notices) and list(read(path)[0]) == list(expected)


def test_labels_that_are_other_codes(tmp_path):
    path = written(
        tmp_path, "dta", {"kids": [1, 2, 3]}, variable_value_labels={"kids": {1: "0", 2: "1", 3: "2+"}}
    )
    known = vs.read_table(path).column("kids").type
    assert vs.read_table({"kids": [1, 2]}).column("kids", known).levels == (0, 1)
    assert vs.read_table({"kids": ["1", "2+"]}).column("kids", known).levels == ("1", "2+")
    with pytest.raises(vs.VoisinError, match="both a code and the label"):
        vs.read_table({"kids": [1]}).column("kids", known)


@pytest.mark.parametrize("codes", [{"value_labels": [[1, 2]]}, {"declared_missing": [["a", 2]]}])
def test_a_model_file_cannot_give_impossible_codes(codes):
    with pytest.raises(ValueError, match="cannot be right"):
        ColumnType("category", **codes)


def test_levels_stay_apart(tmp_path):
    labels = {"vowel": {1: "hid", 2: "hId"}, "why": {1: "Other", 2: "Other"}}
    table = vs.read_table(
        written(tmp_path, "sav", {"vowel": [1, 2], "why": [1, 2]}, variable_value_labels=labels)
    )
    assert [column.levels for column in table.columns(table.names)] == [
        ("hId", "hid"),
        ("Other (1)", "Other (2)"),
    ]


@pytest.mark.parametrize(
    ("kind", "shown", "stored", "cell"),
    [
        ("dta", "%tdDD/NN/CCYY", 366, datetime.date(1961, 1, 1)),
        ("dta", "%tm", 13, datetime.date(1961, 2, 1)),
        ("dta", "%tq", -1, datetime.date(1959, 10, 1)),
        ("dta", "%tw", 53, datetime.date(1961, 1, 8)),
        ("dta", "%ty", 2024, 2024),
        ("dta", "%tcHH:MM", 5_400_000, "1:30:00"),
        ("sav", "MOYR8", 86_400 * 18, datetime.date(1582, 11, 1)),
        ("sav", "TIME8", 90_000.5, "25:00:00.5"),
        ("sas7bdat", "MONYY7.", 31, datetime.date(1960, 2, 1)),
        ("sas7bdat", "DATE9.", 2e9, 2e9),
    ],
)
def test_a_display_format_makes_a_date(tmp_path, kind, shown, stored, cell):
    path = written(tmp_path, kind, {"t": [float(stored), None]}, variable_format={"t": shown})
    assert read_cells(path) == {"t": [cell, None]}


def test_the_single_floats_and_lettered_gaps_of_stata(tmp_path):
    pd.DataFrame({"x": np.float32([0.1, 7.3])}).to_stata(tmp_path / "old.dta", write_index=False)
    assert read_cells(tmp_path / "old.dta") == {"x": [0.1, 7.3]}
    options = {
        "missing_user_values": {"k": ["a"]},
        "variable_value_labels": {"k": {1: "Yes", "a": "Refused"}},
    }
    pyreadstat.write_dta(pd.DataFrame({"k": [1, "a"]}), tmp_path / "new.dta", **options)
    column = vs.read_table(tmp_path / "new.dta").column("k")
    exported = vs.read_table({"k": ["1", ".a", "Refused"]}).column("k", column.type)
    assert (column.levels, exported.levels, np.isnan(exported.values).sum()) == (("Yes",), ("Yes",), 2)


def test_the_labels_of_sas_are_in_a_catalog(tmp_path, monkeypatch):
    # pyreadstat writes no catalog.
    catalog = SimpleNamespace(value_labels={"SEXF.": {1.0: "Man", 2.0: "Woman"}})
    monkeypatch.setattr(pyreadstat, "read_sas7bcat", lambda path, **options: ({}, catalog))
    path = written(tmp_path, "sas7bdat", {"sex": [2, 1]}, variable_format={"sex": "SEXF5."})
    assert read_cells(path) == {"sex": [2, 1]}
    (tmp_path / "formats.sas7bcat").touch()
    assert read_cells(path) == {"sex": ["Woman", "Man"]}


@pytest.mark.parametrize("version", [5, 8])
def test_a_transport_file_of_several_tables(tmp_path, version):
    first, second = (
        written(tmp_path, "xport", {name: [1, 2]}, table_name=name, file_format_version=version).read_bytes()
        for name in ("ONE", "TWO")
    )
    path = saved(tmp_path, first + second[240:])
    with pytest.raises(vs.VoisinError, match=r"several tables: ONE, TWO\. Choose one with --sheet"):
        vs.read_table(path)
    assert [read_cells(path, sheet=sheet) for sheet in (1, "two")] == [{"ONE": [1, 2]}, {"TWO": [1, 2]}]


def test_text_in_another_encoding(tmp_path):
    content = written(tmp_path, "xport", {"k": ["cafX"]}).read_bytes().replace(b"cafX", b"caf\xe9")
    native = rds(r_frame({"k": r(["cafX"])})).replace(r_text("cafX"), integers(9, 4) + b"caf\xe9")
    for path in (saved(tmp_path, content, "a.xpt"), saved(tmp_path, native, "a.rds")):
        with pytest.raises(vs.VoisinError, match="--encoding cp1252"):
            vs.read_table(path)
        assert read_cells(path, encoding="cp1252") == {"k": ["café"]}


def test_the_columns_of_r(tmp_path):
    columns = {
        "cyl": r([2, 1], ["factor"], levels=r(["4", "6"])),
        "size": r([2, None], ["ordered", "factor"], levels=r(["S", "M", "L"])),
        "ok": r([True, None]),
        "at": r([0.0, None], ["POSIXct"], tzone=r(["Europe/Paris"])),
        "sex": r([1.0, 9.0], ["haven_labelled"], labels=r([1.0], names=r(["Man"])), na_values=r([9.0])),
        "m": r([1, 2, 3, 4], dim=r([2, 2])),
        "tags": r([r(["a", "b"]), r([])]),
    }
    table = vs.read_table(saved(tmp_path, rds(r_frame(columns, row_dot_names=r(["Fiat", "Volvo"])))))
    assert read(table)[0] == {
        "cyl": ["6", "4"],
        "size": ["m", None],
        "ok": ["true", None],
        "at": [0, None],
        "sex": ["man", None],
        "m1": [1, 2],
        "m2": [3, 4],
        "tags": ["a, b", None],
    }
    assert (table.cells["size"].order, table.row_names.to_list()) == (("S", "M", "L"), ["Fiat", "Volvo"])
    assert table.cells["at"].to_list()[0].hour == 1


def test_a_workspace_of_r(tmp_path):
    one, matrix = r_frame({"a": r([1])}), r([1.5, 2.5], dim=r([1, 2]))
    objects = {"fit": r([one], ["lm"], names=r(["model"])), "m": matrix, "cars": one}
    path = saved(tmp_path, b"RDX2\n" + rds(r_pairs(objects)))
    assert (read_cells(path), read_cells(path, sheet="m")) == ({"a": [1]}, {"V1": [1.5], "V2": [2.5]})
    path = saved(tmp_path, b"RDX2\n" + rds(r_pairs(objects | {"d": r([one], names=r(["test"]))})))
    with pytest.raises(vs.VoisinError, match=r"several tables: cars, d\.test\."):
        vs.read_table(path)
    with pytest.raises(vs.VoisinError, match='Did you mean "cars"'):
        vs.read_table(path, sheet="car")
    with pytest.raises(vs.VoisinError, match="no data frame"):
        vs.read_table(saved(tmp_path, rds(r([1, 2]))))


ARFF = """% A comment
@RELATION\tmy trees

@ATTRIBUTE\t'trunk size'\tinteger [0, 9] % in metres
@attribute plot{3, 1, 'far away'}
@attribute seen date
@data
1.5,3,2024-01-31T12:00:00
% Another
?, 'far away', ?
{2 ?}
"""


def test_arff_as_weka_allows_it(tmp_path):
    assert read(saved(tmp_path, ARFF.replace("\n", "\r\n")))[0] == {
        "trunksize": [1.5, None, 0],
        "plot": ["3", "far away", "3"],
        "seen": [19753.5, None, None],
    }


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("1.5,3", "1.5,4", "Line 8 .* among those that its attribute lists"),
        ("1.5,3", "x,3", "Line 8 .* must hold a number"),
        ("1.5,3", "3", "Line 8 .* one value for each"),
        ("T12", " 12", "Line 8 .* quotes around"),
        ("01-31", "13-31", "Line 8 .* not a date"),
        ("seen date", "seen relational", "Line 6 .* must be numeric"),
        ("{3, 1,", "{" + "a," * 60 + "b c,", "Line 5 "),
        (
            "@data",
            "".join(f"@attribute a{n} real\n" for n in range(4000)) + "@data" + "\n{}" * 8000,
            "sparse",
        ),
    ],
    ids=range(8),
)
def test_a_faulty_arff_file(tmp_path, right, wrong, message):
    with pytest.raises(vs.VoisinError, match=message):
        vs.read_table(saved(tmp_path, ARFF.replace(right, wrong)))


def test_damage_to_arff_ends_in_a_table_or_a_message(tmp_path):
    rng, refused = random.Random(0), 0
    for _ in range(60):
        try:
            read(saved(tmp_path, damage(ARFF.encode(), rng), "a.arff"), encoding="utf-8")
        except vs.VoisinError:
            refused += 1
    assert 10 < refused < 60


def test_without_the_extra_the_error_gives_a_command(tmp_path, monkeypatch):
    path = written(tmp_path, "sav", {"a": [1]})
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None if name == "pyreadstat" else name)
    monkeypatch.setattr(sys, "executable", "/my env/python")
    with pytest.raises(
        vs.VoisinError, match=r"SPSS.*statistics.*/my env/python['\"] -m pip install pyreadstat$"
    ):
        vs.read_table(path)


def test_a_file_is_read_in_its_own_process(tmp_path):
    path = written(tmp_path, "sav", {"a": [1, 2]})
    assert read_cells(path) == {"a": [1, 2]}
    with pytest.raises(vs.VoisinError, match="damaged"):
        vs.read_table(saved(tmp_path, path.read_bytes()[:-9]))


@pytest.mark.parametrize(
    "work",
    [
        "os.abort()",
        "time.sleep(60)",
        pytest.param(
            "bytes(2 * 10**9)[:1]", marks=pytest.mark.skipif(sys.platform != "linux", reason="no limit")
        ),
    ],
)
def test_a_reader_that_fails_ends_only_its_own_process(tmp_path, monkeypatch, work):
    (tmp_path / "reader.py").write_text(f"import os, time\ndef read(data, file): return {work}")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(isolation, "_SECONDS", 1 if "sleep" in work else 60)
    with pytest.raises(vs.VoisinError, match="probably damaged"):
        isolation.isolated("reader:read", b"", "a.sav")


def test_numeric_overrules_a_declared_category(tmp_path):
    columns = {"kids": [0, 2, 3] * 8, "trust": [1, 2] * 12, "rooms": [2, 1, 1] * 8, "y": list(range(24))}
    labels = {"trust": {1: "Low", 2: "High"}, "rooms": {1: "3", 2: "5"}}
    path = written(
        tmp_path, "sav", columns, variable_measure={"kids": "nominal"}, variable_value_labels=labels
    )
    table = vs.read_table(path, numeric="kids,trust,rooms")
    found = table.columns(table.names[:3])
    assert [column.values[:2].tolist() for column in found] == [[0, 2], [1, 2], [5, 3]]
    # A model reads the same numbers without the option.
    for column in found:
        assert vs.read_table(path).column(column.name, column.type).values.tolist() == column.values.tolist()
