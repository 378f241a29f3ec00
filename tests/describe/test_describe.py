import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats.contingency import association

import voisin as vs
from voisin.cli import main
from voisin.describe import run
from voisin.document.terminal import as_text
from voisin.metrics import components
from voisin.metrics.components import PrincipalAxes


@pytest.fixture(scope="module")
def titanic(examples):
    return vs.describe(examples / "titanic.csv", "Survived")


@pytest.fixture(scope="module")
def frame(examples):
    return pd.read_csv(examples / "titanic.csv")


def shown_whole(result):
    """Everything that a user can ask of a result, as text."""
    numbers = [chart.numbers() for chart in result.charts().values()]
    texts = [str(result), str(result.correlations), str(result.pca), as_text(result.full_document(), "fr")]
    return "\n".join([*texts, json.dumps(result.to_dict()), str(len(numbers))])


def test_the_summary_is_that_of_r(titanic):
    age = titanic.columns["Age"]
    found = [age.minimum, age.first_quartile, age.median, age.mean, age.third_quartile, age.maximum, age.std]
    assert found == pytest.approx([0.42, 20.125, 28, 29.69912, 38, 80, 14.52649733])
    assert (age.missing, age.distinct, titanic.n_rows) == (177, 88, 891)
    assert titanic.columns["Embarked"].counts == {"C": 168, "Q": 77, "S": 644}


def test_the_components_are_those_of_factominer(examples, titanic):
    """The figures are those of FactoMineR 2.13, signs included, and of prcomp, whose signs are arbitrary."""
    pca = vs.describe(examples / "wine.csv", drop="cultivar").pca
    assert pca.eigenvalues[:3] == pytest.approx([4.705850253, 2.496973733, 1.446071970])
    assert pca.variables[0] == pytest.approx(
        [0.3130933504, 0.7642572529, -0.2493832724, -0.0171176091, 0.2453944493]
    )
    assert pca.individuals[0] == pytest.approx([3.3167508, 1.4434626, -0.16573904, -0.21563119, -0.69304284])
    assert pca.contributions[6, 0] == pytest.approx(0.17887341933)
    assert abs(pca.loadings[0, :2]) == pytest.approx([0.1443293954, 0.4836515478])
    # With gaps in Age.
    assert titanic.pca.eigenvalues == pytest.approx(
        [1.6902605, 1.6299053, 0.72456867, 0.58009679, 0.37516869]
    )
    assert titanic.pca.individuals[5, :2] == pytest.approx([-0.75453205585, -0.80543588286])


@pytest.mark.parametrize("shape", [(30, 4), (4, 30), (4, 4)])
def test_the_axes_are_the_singular_vectors_whatever_the_shape(shape):
    X = np.random.default_rng(0).normal(size=shape)
    X -= X.mean(axis=0)
    axes, (_, singular, vectors) = PrincipalAxes.of(X), np.linalg.svd(X)
    count = min(shape[0] - 1, shape[1])
    assert_allclose(axes.inertias, singular[:count] ** 2)
    assert_allclose(abs(vectors[:count] @ axes.vectors), np.eye(count), atol=1e-10)


def test_the_axes_that_are_drawn_for_a_very_wide_table_are_the_first(monkeypatch):
    monkeypatch.setattr(components, "_MOST_FOR_A_DRAWING", 10)
    X = np.random.default_rng(0).normal(size=(50, 40)) / np.arange(1, 41)
    X -= X.mean(axis=0)
    every, drawn = PrincipalAxes.of(X), PrincipalAxes.of(X, drawn=2)
    assert_allclose(drawn.shares, every.shares[:2])
    assert_allclose(drawn.vectors, every.vectors[:, :2], atol=1e-6)


@pytest.mark.parametrize("unit", [1, 1e200, 1e-200])
def test_correlations_use_the_rows_that_each_pair_shares(unit):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(60, 6)).cumsum(axis=1) + 1e3, columns=list("abcdef"))
    table.loc[:29, "b"], table.loc[30:, "c"], table.loc[::3, "d"], table.loc[30:, "e"] = (
        np.nan,
        np.nan,
        np.nan,
        7,
    )
    result = vs.describe(table * unit)
    assert_allclose(result.correlations.matrix, table.corr(), atol=1e-10)
    assert result.correlations["b", "c"] is None and result.correlations["b", "e"] is None
    assert result.columns["d"].std / unit == pytest.approx(table.d.std())
    pairs = table.corr().where(np.triu(np.ones((6, 6), bool), 1)).stack().dropna().abs().nlargest(3)
    assert [pair[:2] for pair in result.correlations.strongest(3)] == list(pairs.index)


def test_each_column_is_measured_against_classes(titanic, frame):
    links = titanic.against_target
    assert list(links)[:3] == ["Sex", "Pclass", "Fare"]
    assert links["Sex"].counts == {"female": {0: 81, 1: 233}, "male": {0: 468, 1: 109}}
    assert links["Embarked"].strength == pytest.approx(
        association(pd.crosstab(frame.Embarked, frame.Survived))
    )
    # With two classes, the correlation ratio is the size of the correlation.
    assert links["Age"].strength == pytest.approx(abs(frame.Age.corr(frame.Survived)))
    assert links["Age"].means == pytest.approx(frame.groupby("Survived").Age.mean().to_dict())
    tiles = titanic.charts()["Pclass and Survived"].layers[0]
    assert_allclose(tiles.values, pd.crosstab(frame.Pclass, frame.Survived, normalize="index"))


def test_each_column_is_measured_against_a_number_with_gaps(frame):
    result, known = vs.describe(frame, "Age"), frame.dropna(subset=["Age", "Embarked"])
    assert result.against_target["Fare"].strength == pytest.approx(0.09606669177)
    explained = known.groupby("Embarked").Age.transform("mean").var() / known.Age.var()
    assert result.against_target["Embarked"].strength ** 2 == pytest.approx(explained)
    assert "Age" in result.correlations.names and "Age" not in result.pca.names
    assert "Fare and Age" in result.charts()


@pytest.mark.parametrize("classes", [False, True])
def test_a_column_of_many_small_levels_does_not_lead_by_chance(classes):
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(2, 300))
    y = np.where(0.4 * x + noise > 0, "yes", "no") if classes else 0.4 * x + noise
    towns = {f"town{i}": [f"t{row % 60}" for row in rng.permutation(300)] for i in range(15)}
    result = vs.describe({"x": x, "y": y} | towns, "y", categorical=list(towns))
    first, *others = result.against_target.values()
    assert first.name == "x" and first.strength < others[0].strength and "Chance" in result.text()
    assert np.mean([link.strength**2 for link in others]) == pytest.approx(others[0].chance ** 2, rel=0.15)


def test_it_names_the_columns_that_a_study_leaves_out(examples, titanic):
    study = vs.study(examples / "titanic.csv", "Survived", model="bayes", cv=2)
    assert titanic.left_out == {note.name: str(note.steps[0]) for note in study.columns if not note.used}
    assert vs.describe(examples / "titanic.csv", columns="PassengerId,Age").left_out == {}


def test_its_parts_follow_its_language(titanic):
    french = titanic.in_language("fr")
    assert "Valeur propre" in str(french.pca) and "Corrélation" in str(french.correlations)
    assert french.left_out["PassengerId"] == "identifiant" and "Eigenvalue" in str(titanic.pca)


def test_it_fits_on_a_screen_and_only_the_screen_shows_rows(titanic):
    assert len(str(titanic).splitlines()) <= 45 and "Braund" in str(titanic)
    assert "Braund" not in as_text(titanic.full_document()) + json.dumps(titanic.to_dict())
    assert "Braund" in as_text(titanic.full_document(show_rows=True))
    title = "Map of the individuals"
    exact, rounded = (titanic.charts(show_rows=show)[title].layers[-1].x for show in (True, False))
    assert_allclose(exact, titanic.pca.individuals[:, 0])
    assert len(set(rounded)) <= 100


@pytest.mark.parametrize("target", ["kind", "x", "town"])
def test_a_report_gives_away_a_group_of_one_row_only_if_asked(target):
    rows = np.arange(40)
    kinds, towns = np.where(rows, rows % 2, 2).astype(str), np.where(rows % 3, "Paris", "Lyon")
    result = vs.describe({"kind": np.char.add("k", kinds), "x": np.sin(rows), "town": towns}, target)
    for show_rows in (False, True):
        section = result.section("against the target", show_rows=show_rows).text()
        charts = [chart for title, chart in result.charts(show_rows=show_rows).items() if " and " in title]
        drawn = {str(name) for chart in charts for name in (*chart.x.categories, *chart.y.categories)}
        assert ("k2" in section, "k2" in drawn, "--show-rows" not in section) == (show_rows,) * 3


def test_a_target_of_pairs_is_not_drawn_against_the_columns():
    result = vs.describe({"pair": [f"p{row // 2}" for row in range(20)], "x": np.sin(range(20))}, "pair")
    assert "x and pair" not in result.charts() and "x and pair" in result.charts(show_rows=True)


@pytest.mark.parametrize(
    "values", [[0.1, 0.2, 0.3, 0.3, 0.7], [1, 2, 2, 9], [-5.5, 1e6], np.linspace(0, 1, 101)]
)
def test_the_histogram_counts_every_value_once(values):
    counts, edges = vs.describe({"x": values}).columns["x"].histogram
    assert counts.tolist() == np.histogram(values, edges)[0].tolist() and counts.sum() == len(values)


def test_awkward_columns_are_described():
    rows = np.arange(240)
    table = {
        "day": [str(np.datetime64("2024-01-01") + row) for row in rows],
        "review": [f"the parcel number {row} came late" for row in rows],
        "same": [0.1] * 240,
        "word": ["yes"] * 240,
        "nothing": [None] * 240,
        "lone": [3.0] + [None] * 239,
        "town": [f"t{row % 110}" for row in rows],
        "size": ["small", "large", "medium"] * 80,
        "typo": [str(row / 7) for row in rows[:-1]] + ["1,2,3x"],
        "y": rows % 2,
    }
    result = vs.describe(table, "y", ordinal="size=small,medium,large")
    assert list(result.types.values())[:8] == [
        "date",
        "text",
        "number",
        "category",
        "empty",
        "number",
        "category",
        "ordinal",
    ]
    assert [result.left_out[name] for name in ("same", "word", "nothing")] == [
        "constant",
        "constant",
        "empty",
    ]
    assert "unless it helps" in result.left_out["review"]
    day, town = result.columns["day"], result.columns["town"]
    assert (day.minimum, day.median, sum(day.counts.values())) == ("2024-01-01", "2024-04-29", 240)
    assert (len(town.counts), town.counts["(others)"], town.distinct) == (100, 22, 110)
    assert list(result.columns["size"].counts) == ["small", "medium", "large"]
    assert [notice.code for notice in result.notices] == ["unreadable-column"]
    assert result.pca is None and "1,2,3x" in shown_whole(result)


@pytest.mark.parametrize("rows", [1, 2, 3])
def test_a_few_rows_are_enough(rows):
    result = vs.describe({"a": [1.5, 2, 7][:rows], "b": [4.5, 3, 9][:rows], "c": ["x", "y", "x"][:rows]})
    assert (result.columns["a"].std is None) == (result.pca is None) == (rows == 1)
    assert "nan" not in shown_whole(result).split()


def test_a_wide_table_is_cut_with_a_notice(monkeypatch):
    monkeypatch.setattr(run, "MOST_CORRELATED", 70)
    result = vs.describe(pd.DataFrame(np.random.default_rng(0).normal(size=(12, 80))).add_prefix("x"), "x79")
    assert (len(result.pca.names), len(result.pca.eigenvalues)) == (70, 11)
    assert result.pca.eigenvalues.sum() == pytest.approx(70)
    assert "first 70 of the 79" in str(result.notices[0]) and "The first 20 of 80" in shown_whole(result)


def test_the_command(examples, tmp_path, capsys):
    words = ["describe", str(examples / "titanic.csv"), "--target", "Survived", "--drop-missing", "Age"]
    words += ["--columns", "Age,withFam"]
    words += ["--derive", "withFam=SibSp + Parch > 0", "--relabel", "Survived:0=Décédé,1=Survivant"]
    assert main([*words, "--json", "--lang", "fr", "--report", str(tmp_path / "look.md")]) == 0
    found = json.loads(capsys.readouterr().out)
    assert found["n_rows"] == 714 and "withFam" in found["pca"]["names"]
    assert found["columns"][0]["counts"] == {"Décédé": 424, "Survivant": 290}
    assert "Cercle des corrélations" in (tmp_path / "look.md").read_text("utf-8")


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"target": "aa"}, 'Did you mean "a"'),
        ({"task": "regression"}, "needs --target"),
        ({"drop": "a,b"}, "No column is left"),
        ({"target": "b"}, "single class"),
    ],
)
def test_mistakes_are_explained(options, said):
    with pytest.raises(vs.VoisinError, match=said):
        vs.describe({"a": [1, 5], "b": [2, 2]}, **options)
