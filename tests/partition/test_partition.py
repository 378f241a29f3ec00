import json
import shlex

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

import voisin as vs
from voisin.cli import main


@pytest.fixture
def wine_file(wine, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    wine.to_csv("wine.csv", index=False)
    return "wine.csv"


def test_inertia_of_wine_from_a_file(wine_file, capsys):
    assert main(["partition", wine_file, "--by", "guess", "--drop", "cultivar", "--json"]) == 0
    record = json.loads(capsys.readouterr().out)
    figures = [record[name] for name in ("total", "within", "between", "explained")]
    assert figures == pytest.approx([2301, 1652.864661, 648.135339, 0.28167551], abs=1e-6)
    classes = record["partitions"][0]["classes"]
    assert [entry["within"] for entry in classes] == pytest.approx([258.088838, 559.477967, 835.297856])


def test_a_french_excel_file_gives_the_same_result(wine, tmp_path):
    wine.to_csv(tmp_path / "vin.csv", index=False, sep=";", decimal=",", encoding="cp1252")
    assert vs.partition(tmp_path / "vin.csv", "guess").scores == vs.partition(wine, "guess").scores


def test_columns_are_compared_and_none_of_them_is_measured(wine):
    result = vs.partition(wine, by="guess,cultivar", clusters=3)
    assert [partition.by for partition in result.partitions] == [None, "guess", "cultivar"]
    assert [score["total"] for score in result.scores] == pytest.approx([2301] * 3)
    last = result.comparisons[-1]
    assert np.array_equal(last.table, pd.crosstab(wine.guess, wine.cultivar))
    assert last.adjusted_rand == pytest.approx(adjusted_rand_score(wine.guess, wine.cultivar))


def test_classes_follow_the_order_of_an_ordinal(wine):
    result = vs.partition(wine, "guess", ordinal="guess=C,unused,A,B")
    assert (result.inertia.classes, result.inertia.counts.tolist()) == (("C", "A", "B"), [78, 50, 50])
    assert result.labels.tolist() == wine.guess.tolist()


def test_named_labels_stand_for_a_column(wine):
    bare = wine.drop(columns="guess")
    given = vs.partition(bare, {"guess": list(wine.guess)})
    assert given.within == vs.partition(wine, "guess").within and given.command is None
    for table, labels in ((wine, wine.guess), (bare, ["A", "B"])):
        with pytest.raises(vs.VoisinError, match="one label for each row"):
            vs.partition(table, {"guess": labels})


def test_labels_in_place_of_a_name_are_refused(wine):
    with pytest.raises(vs.VoisinError, match="by takes column names"):
        vs.partition(wine, wine.guess)


def test_the_rand_index_does_not_overflow():
    rows = np.arange(200_000)
    table = {"a": rows % 2, "b": rows % 4 % 3, "x": np.sin(rows)}
    expected = adjusted_rand_score(table["a"], table["b"])
    assert vs.partition(table, ["a", "b"]).comparisons[0].adjusted_rand == pytest.approx(expected)


def test_all_that_is_left_out_or_filled_is_said(examples):
    result = vs.partition(examples / "titanic.csv", by=["Embarked", "Pclass"])
    said = " ".join(map(str, result.notices))
    assert all(words in said for words in ("rows 62, 830", "PassengerId", "Name"))
    assert " ".join(result.text().split()).count("177 missing cells") == 1
    assert [partition.inertia.n for partition in result.partitions] == [889, 889]
    assert result.labels[60:63].tolist() == ["C", None, "S"]


def test_profiles_are_in_the_users_units_and_ignore_filled_values(examples):
    frame = pd.read_csv(examples / "titanic.csv")
    classes = vs.partition(frame, "Pclass", scale="rank").to_dict()["partitions"][0]["classes"]
    ages = frame.groupby("Pclass").Age.mean().tolist()
    assert [entry["profile"]["Age"] for entry in classes] == pytest.approx(ages)
    assert classes[0]["profile"]["Sex"]["female"] == pytest.approx(94 / 216)
    fare, first = classes[0]["set_apart_by"][0], frame.Pclass == 1
    gap = (frame.Fare[first].mean() - frame.Fare[~first].mean()) / frame.Fare.std(ddof=0)
    assert (fare["column"], fare["gap"]) == ("Fare", pytest.approx(gap))
    assert fare["test_value"] == pytest.approx(frame.Fare.corr(first) * 890**0.5)


def test_a_slight_gap_in_a_long_table_sets_nothing_apart():
    random, group = np.random.default_rng(0), np.arange(20_000) % 2
    table = {"g": group, "slight": random.normal(0.1 * group), "clear": random.normal(group)}
    first = vs.partition(table, "g").to_dict()["partitions"][0]["classes"][0]
    assert [trait["column"] for trait in first["set_apart_by"]] == ["clear"]


def test_the_rows_are_written_with_their_class(examples, tmp_path, capsys):
    arguments = ["--clusters", "2:4", "--drop-missing", "Age", "-o", str(tmp_path / "out.csv"), "--json"]
    assert main(["partition", str(examples / "titanic.csv"), *arguments]) == 0
    classes = json.loads(capsys.readouterr().out)["partitions"][0]["classes"]
    written = pd.read_csv(tmp_path / "out.csv", dtype={"cluster": str})
    assert written.drop(columns="cluster").equals(pd.read_csv(examples / "titanic.csv"))
    assert written.cluster.isna().equals(written.Age.isna())
    assert written.cluster.value_counts().to_dict() == {str(entry["label"]): entry["n"] for entry in classes}


def test_the_command_in_the_report_repeats_the_result(wine_file, capsys):
    result = vs.partition(wine_file, ["guess", "cultivar"], clusters=range(2, 5), scale="range", seed=3)
    assert main([*shlex.split(result.command)[1:], "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == result.to_dict()


def test_the_terminal_speaks_french(wine_file, capsys):
    assert main(["partition", wine_file, "--by", "guess", "--drop", "cultivar", "--lang", "fr"]) == 0
    assert "expliquent 28,2 % de l’inertie" in " ".join(capsys.readouterr().out.split())


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("", "Give --by COLUMN"),
        ("--by gues", 'Did you mean "guess"'),
        ("--by guess --method ward", "needs --clusters"),
        ("--by guess -o out.csv", "needs --clusters"),
        ("--clusters 3 -o wine.csv", "would be overwritten"),
        ("--clusters 3 --report out.doc", "End the name with"),
        ("--clusters 3 -o out.pdf", "no format that can be written"),
        ("--clusters 0:3", 'the value "0"'),
        ("--clusters 2-10", 'the value "2-10"'),
        ("--clusters 2:500", "from 1 to 100"),
        ("--clusters 5:2", "has no value"),
        ("--clusters 4 --columns guess", "allow 3 at most"),
        ("--clusters 3 --plot hue", "two different columns"),
        ("--clusters 3 --plot hue,guess", '"guess" cannot be plotted'),
        ("--clusters 3 --seed -1", "--seed is -1"),
    ],
)
def test_a_mistake_exits_with_2_and_writes_nothing(wine_file, tmp_path, capsys, arguments, words):
    assert main(["partition", wine_file, *arguments.split()]) == 2
    assert words in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == [wine_file]


@pytest.mark.parametrize(
    ("column", "words"),
    [("aaa", "makes no classes"), ("abc", "3 different values"), ([None] * 3, "is empty")],
)
def test_a_column_that_makes_no_groups_is_refused(column, words):
    with pytest.raises(vs.VoisinError, match=words):
        vs.partition({"g": list(column), "x": [1.5, 2, 4]}, "g")
