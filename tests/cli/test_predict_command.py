import contextlib
import csv
import gzip
import io
import json
import os

import openpyxl
import polars as pl
import pytest

import voisin as vs
from tests.model.keep import KEPT
from voisin.cli import main
from voisin.model import predict as predicting
from voisin.table.read import delimited

LABELS = ["01", "=1+1"]
NEW = "note,KIND,x\n007,a,1.5\n@SUM(A1),b,9\n<r>x</r>,c,\n-2,b,8\n"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "m.voisin"
    rows = {"x": [1, 2, 1.5, 9, 8, 8.5] * 3, "kind": list("aaabbb") * 3, "y": sorted(LABELS * 3) * 3}
    vs.study(rows, "y", classic=True, k=1, cv=3, test_size=0, save=path)
    return path


@pytest.fixture
def predict(model, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def predict(content, *arguments, status=0, model=model):
        (tmp_path / "new.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
        assert main(["predict", str(model), "new.csv", *arguments]) == status
        return capsys.readouterr()

    return predict


def test_each_row_comes_back_with_its_prediction(predict):
    out, err = predict(NEW, "--verbatim")
    assert out.splitlines()[:3] == [
        "note,KIND,x,prediction,probability_01,probability_=1+1",
        "007,a,1.5,01,1.0,0.0",
        "@SUM(A1),b,9,=1+1,0.0,1.0",
    ]
    assert len(out.splitlines()) == 5
    assert "not seen in training (c)" in err
    assert "1 missing cell" in err


def test_formulas_stay_text(predict):
    out, err = predict(NEW)
    rows = list(csv.reader(io.StringIO(out)))
    assert [row[0] for row in rows[1:]] == ["007", "'@SUM(A1)", "<r>x</r>", "-2"]
    assert rows[2][3] == "'=1+1"
    assert "apostrophe" in err
    predict(NEW, "-o", "out.xlsx")
    cells = list(openpyxl.load_workbook("out.xlsx").active.iter_rows(min_row=2))
    assert [row[0].value for row in cells] == ["007", "@SUM(A1)", "<r>x</r>", -2]
    assert [(cell.value, cell.data_type) for cell in cells[1][2:4]] == [(9, "n"), ("=1+1", "s")]


def test_a_french_file_comes_back_french(predict, tmp_path):
    predict('"";"x";"kind";"é"\r\n"r1";1,5;a;é\r\n"r2";2;a;è\r\n'.encode("cp1252"), "-o", "out.csv")
    assert (tmp_path / "out.csv").read_text("utf-8").splitlines()[:2] == [
        "\ufeffrownames;x;kind;é;prediction;probability_01;probability_=1+1",
        "r1;1,5;a;é;01;1,0;0,0",
    ]


@pytest.mark.parametrize("name", ["out.csv", "out.tsv.gz", "out.parquet", "out.xlsx"])
def test_a_stream_gives_what_one_batch_does(predict, tmp_path, monkeypatch, name):
    content = "x,kind\n" + "".join(f"{n % 10 or 'N/A'},{'abc'[n % 3]}\n" for n in range(200))
    whole = predict(content, "-o", f"whole-{name}")
    monkeypatch.setattr(delimited, "STREAMED_BLOCK", 200)
    monkeypatch.setattr(predicting, "_CELLS_AT_ONCE", 100)
    parts = predict(content, "-o", name)
    assert parts.err.splitlines()[:-1] == whole.err.splitlines()[:-1]
    assert "20 cells were read as missing" in parts.err
    found, expected = vs.read_table(name), vs.read_table(f"whole-{name}")
    assert len(found) == 200
    assert [c.to_list() for c in found.cells.values()] == [c.to_list() for c in expected.cells.values()]
    assert len(list(tmp_path.iterdir())) == 3
    if name.endswith(".gz"):
        assert gzip.decompress((tmp_path / name).read_bytes()).startswith(b"x\tkind\t")


def test_parquet_keeps_its_types(predict, model, tmp_path):
    frame = pl.DataFrame({"id": [2**60, None], "tags": [[1], []], "x": [1, 9], "kind": ["a", "b"]})
    frame.write_parquet("in.parquet")
    for name in ("out.parquet", "out.csv", "out.xlsx"):
        assert main(["predict", str(model), "in.parquet", "-o", name]) == 0
        assert str(vs.read_table(name).cells["id"].to_list()[0]) == str(2**60)
    written = pl.read_parquet("out.parquet")
    assert written.select(frame.columns).equals(frame)
    assert written["prediction"].to_list() == LABELS
    predict(NEW, "-o", "typed.parquet")
    assert pl.read_parquet("typed.parquet")["x"].to_list() == [1.5, 9, None, 8]


def test_a_folder_of_parquet_files(predict, model, tmp_path):
    (tmp_path / "in").mkdir()
    pl.DataFrame({"x": [1, 9], "kind": ["a", "b"], "note": ["u", "v"]}).write_parquet("in/a.parquet")
    pl.DataFrame({"note": [None], "kind": ["b"], "x": [8.5]}).write_parquet("in/b.parquet")
    for name in ("out.csv", "out.parquet"):
        assert main(["predict", str(model), "in", "-o", name, "--verbatim"]) == 0
        table = vs.read_table(name)
        assert table.column("x").values.tolist() == [1, 9, 8.5]
        assert table.cells["prediction"].to_list() == [*LABELS, LABELS[1]]
    assert main(["predict", str(model), "in", "-o", "in/c.parquet"]) == 2


def test_printing_onto_the_input_is_refused(model, tmp_path):
    (tmp_path / "new.csv").write_text(NEW)
    with (tmp_path / "new.csv").open("a") as file, contextlib.redirect_stdout(file):
        assert main(["predict", str(model), file.name]) == 2
    assert (tmp_path / "new.csv").read_text() == NEW


@pytest.mark.parametrize(
    "option",
    [
        "--decimal=x",
        "--delimiter=;;",
        "--encoding=hex",
        "--header=-1",
        "--header=99",
        "--sheet=1",
        "--coverage=2",
    ],
)
def test_a_bad_option_is_a_message(predict, option):
    assert predict(NEW, option, "--lang", "fr", status=2).err.startswith("Erreur")


def test_json(predict):
    result = json.loads(predict(NEW, "--json", "--coverage", "0.8").out)
    assert result["n"] == len(result["predictions"]) == 4
    first = {"row": 1, "prediction": "01", "probabilities": {"01": 1, "=1+1": 0}, "set": ["01"]}
    assert result["predictions"][0] == first
    assert json.loads(predict(NEW, "--json", "-o", "out.csv").out)["notices"][0] == result["notices"][0]


def test_intervals(predict):
    content = "age,joined,size,town,prediction\n30,2021-01-01,low,Lyon,old\n"
    out, err = predict(content, "--coverage", "0.8", model=KEPT / "knn-classic-regression.voisin")
    (row,) = csv.DictReader(io.StringIO(out))
    assert float(row["prediction_low"]) < float(row["prediction (2)"]) < float(row["prediction_high"])
    assert row["prediction"] == "old"
    assert "already has a column" in err


@pytest.mark.parametrize(
    ("content", "output", "words"),
    [
        ("z,w\n1,2\n", "out.csv", 'columns "x", "kind"'),
        ("x,kind\n1,a\na,b\n", "out.csv", 'row 2 (line 3 of new.csv): "a" is not a number'),
        (NEW, "./new.csv", "also an input"),
        (NEW, "link.csv", "also an input"),
        (NEW, "out.pdf", "no format"),
        (NEW, "absent/out.csv", "folder does not exist"),
    ],
)
def test_a_mistake_loses_nothing(predict, tmp_path, content, output, words):
    (tmp_path / "out.csv").write_text("old")
    (tmp_path / "new.csv").touch()
    os.link("new.csv", "link.csv")
    assert words in predict(content, "-o", output, status=2).err
    assert [(tmp_path / name).read_text() for name in ("new.csv", "out.csv")] == [content, "old"]


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx", "out.parquet"])
def test_a_late_mistake_leaves_no_file(predict, tmp_path, monkeypatch, name):
    monkeypatch.setattr(delimited, "STREAMED_BLOCK", 100)
    assert "row 201" in predict("x,kind\n" + "1,a\n" * 200 + "oops,a\n", "-o", name, status=2).err
    assert [path.name for path in tmp_path.iterdir()] == ["new.csv"]
