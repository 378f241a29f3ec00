import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import voisin as vs
from tests.learners.trees.tables import forest_for, messy, tree_for
from voisin.document.blocks import Grid, Paragraph, Section, parts_in
from voisin.learners.learner import Case, Evidence, Sample
from voisin.learners.reasons import split_row
from voisin.locale import render
from voisin.recipe.legend import Feature, Legend

FEATURES = (
    Feature("town", "town", "codes", ("Arles", "Brest", "Caen", "Dijon", "Évry")),
    Feature("size", "size", "ordinal", ("XS", "S", "M", "L", "XL", "XXL")),
    *(Feature(name, name) for name in ("age", "member", "copy")),
)


def legend_for(criterion):
    return Legend(FEATURES, "outcome", () if criterion == "squared_error" else ("low", "mid", "high"))


def blocks_of(document, kind):
    for block in document.blocks:
        yield from blocks_of(block, kind) if isinstance(block, Section) else [block] * isinstance(block, kind)


def table(document, first_heading):
    """The rows of the last table whose header starts so."""
    return [grid for grid in blocks_of(document, Grid) if str(grid.header[0]) == first_heading][-1].rows


def words(document):
    return " ".join(render(paragraph.text) for paragraph in blocks_of(document, Paragraph))


def rules(feature, x, y, lang="en"):
    legend = Legend((feature,), classes=("no", "yes"))
    fitted = vs.DecisionTreeClassifier().adapt(legend).fit(np.array(x, float)[:, None], y)
    return {render(rule, lang) for rule, *_ in table(fitted.describe(Evidence(legend)), "Rule")}


@pytest.mark.parametrize(
    ("feature", "x", "y", "expected"),
    [
        (Feature("x", "x"), [1, 2, 3], [0, 1, 0], {"x ≤ 1.5", "1.5 < x ≤ 2.5", "x > 2.5"}),
        (Feature("x", "x"), [1.7e9, 1.7e9 + 1], [0, 1], {"x ≤ 1,700,000,000.5", "x > 1,700,000,000.5"}),
        (Feature("x", "x", offset=10, unit=20), [0, 1], [0, 1], {"x ≤ 20", "x > 20"}),
        (Feature("x", "x"), [1, 2, np.nan], [0, 1, 0], {"x ≤ 1.5 (or missing)", "x > 1.5"}),
        (Feature("x", "x"), [1, 2, np.nan], [0, 0, 1], {"x is not missing", "x is missing"}),
        (Feature("day", "day", "date"), [0, 2], [0, 1], {"day ≤ 1970-01-02", "day > 1970-01-02"}),
        (
            FEATURES[0],
            [0, 1, 2, 3, 4],
            [0, 1, 0, 1, 1],
            {"town in {Arles, Caen}", "town in {Brest, Dijon, Évry}"},
        ),
        (FEATURES[0], [0, 1, 2, 3, 4], [0, 1, 1, 1, 1], {"town = Arles", "town not in {Arles}"}),
        (FEATURES[1], [0, 2, 3], [0, 0, 1], {"size in {XS, S, M}", "size in {L, XL, XXL}"}),
    ],
)
def test_rules_are_in_the_users_terms(feature, x, y, expected):
    assert rules(feature, x, y) == expected


def test_rules_in_french():
    assert rules(Feature("x", "x"), [1, 2, np.nan], [0, 1, 0], "fr") == {"x ≤ 1,5 (ou manquant)", "x > 1,5"}


def test_a_bare_estimator_writes_its_outline_with_its_own_names():
    fitted = vs.DecisionTreeClassifier().fit(pd.DataFrame({"age": [5, 30, 40]}), ["child", "adult", "adult"])
    assert fitted.export_text().splitlines() == [
        "All rows → adult (67%), 3 rows",
        "|   age ≤ 17.5 → child (100%), 1 row",
        "|   age > 17.5 → adult (100%), 2 rows",
    ]


def test_classes_keep_their_names_when_training_lacked_one():
    fitted = vs.DecisionTreeClassifier().fit([[0], [1]], [1, 2])
    document = fitted.explain(Case(Legend.plain(["x"], ["a", "b", "c"]), np.array([1.0])))
    assert "predicts c (100%)" in words(document)


@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
def test_a_trees_explanation_follows_the_row(criterion):
    X, y = messy(0)
    legend = legend_for(criterion)
    fitted = tree_for(criterion, max_depth=4).adapt(legend).fit(X, y)
    document, tree = fitted.explain(Case(legend, X[3])), fitted.tree_
    path, steps = fitted.decision_path(X[3:4]).indices, table(document, "Depth")
    assert [step[3].value for step in steps] == tree.n_node_samples[path].tolist()
    assert_allclose([step[5].value for step in steps], tree.impurity[path])
    assert_allclose([step[6].value for step in steps[:-1]], tree.gain[path[:-1]])
    gains = [rival[3].value for rival in table(document, "Column")]
    assert gains == sorted(gains, reverse=True)
    assert (len(gains), gains[0]) == (5, pytest.approx(tree.gain[0]))
    drawn = next(parts_in(fitted.describe(Evidence(legend)).blocks)).numbers()
    assert sum("All rows" in mark.get("text", "") for mark in drawn) == 1


def test_a_value_just_over_a_threshold_is_shown_to_be_over_it():
    fitted = vs.DecisionTreeClassifier().fit([[1], [2]], [0, 1])
    step = table(fitted.explain(Case(Legend.plain(["x"], [0, 1]), np.array([1.5000001]))), "Depth")[1]
    assert [render(cell) for cell in step[1:3]] == ["x > 1.5", "1.5000001"]


def test_a_missing_value_that_training_never_met_is_pointed_out():
    fitted, legend = vs.DecisionTreeClassifier().fit([[1], [2]], [0, 1]), Legend.plain(["x"], [0, 1])
    assert "x: the value is missing" in words(fitted.explain(Case(legend, np.array([np.nan]))))
    assert "missing" not in words(fitted.explain(Case(legend, np.array([1.0]))))


@pytest.mark.parametrize(
    ("criterion", "params"), [("gini", {}), ("gini", {"voting": "hard"}), ("squared_error", {})], ids=str
)
def test_the_columns_parts_add_up_to_a_forests_prediction(criterion, params):
    X, y = messy(0)
    X[:, 3] = 0
    legend = legend_for(criterion)
    forest = forest_for(criterion, n_estimators=9, max_depth=3, **params).adapt(legend).fit(X, y)
    document = forest.explain(Case(legend, X[0]))
    _, start, parts, total = split_row(forest, Case(legend, X[0]))
    predicted = forest.predict_proba(X[:1]).max() if criterion == "gini" else forest.predict(X[:1])[0]
    assert total == predicted == pytest.approx(start + sum(parts)) and parts[3] == 0
    if criterion == "gini":
        votes = np.bincount([member.predict(X[:1])[0] for member in forest], minlength=3)
        assert all(votes[legend.classes.index(name)] == n.value for name, n, _ in table(document, "Class"))


def boxes(chart):
    return [mark["text"] for mark in chart.numbers() if "text" in mark]


@pytest.mark.parametrize(("criterion", "root", "leaf"), [("gini", 0.375, 0), ("entropy", 0.811, 0)])
def test_the_drawing_gives_class_counts_and_impurity(criterion, root, leaf):
    fitted = vs.DecisionTreeClassifier(criterion=criterion).fit([[1], [2], [3], [4]], list("aaab"))
    name, drawn = criterion.capitalize(), boxes(fitted.draw())
    assert f"All rows, a (75%), 3 + 1 = 4, {name} {root}" in drawn
    assert f"x0 > 3.5, b (100%), 0 + 1 = 1, {name} {leaf:.3f}" in drawn


def test_the_trees_of_a_forest_know_its_columns_and_classes():
    table = pd.DataFrame({"age": np.arange(20.0)})
    forest = vs.RandomForestClassifier(3, random_state=0).fit(table, ["child"] * 10 + ["adult"] * 10)
    charts = list(parts_in(forest.describe().blocks))
    assert [boxes(chart) for chart in charts] == [boxes(tree.draw()) for tree in forest]
    for tree, rows in zip(forest, forest.estimators_samples_, strict=True):
        assert "age ≤" in tree.export_text() and "child (100%)" in tree.export_text()
        assert any(f"{(rows >= 10).sum()} + {(rows < 10).sum()} = 20" in box for box in boxes(tree.draw()))
    assert not list(
        parts_in(forest.set_params(n_estimators=11).fit(table, np.arange(20) % 2).describe().blocks)
    )


def test_a_member_names_the_classes_that_its_forest_met():
    forest = vs.RandomForestClassifier(1, bootstrap=False).fit([[0], [1]], [1, 2])
    drawn = " ".join(boxes(forest[0].draw(Legend.plain(["size"], ["a", "b", "c"]))))
    assert "size > 0.5, c (100%)" in drawn


def test_rows_that_every_tree_drew_are_counted():
    X, y = messy(0, missing=0)
    forest = forest_for("squared_error", n_estimators=3).fit(X, y)
    assert "have no out-of-bag prediction" in words(forest.describe(Evidence(forest._legend(), Sample(X, y))))


@pytest.mark.parametrize("family", ["tree", "forest"])
def test_a_study_is_saved_loaded_explained_and_reported(examples, tmp_path, family):
    study = vs.study(examples / "titanic.csv", target="Survived", model=family, cv=3)
    vs.save(study.model, tmp_path / "model.voisin")
    loaded, rows = vs.load(tmp_path / "model.voisin"), pd.read_csv(examples / "titanic.csv").dropna()
    assert study.test.accuracy > 0.75
    assert (loaded.predict(rows) == study.model.predict(rows)).all()
    assert str(vs.explain(loaded, rows, row=0)) == str(vs.explain(study.model, rows, row=0))


def test_a_long_name_leaves_its_threshold_a_line_and_many_classes_share_no_colour():
    name, x = "Total yearly spending of the household", np.arange(40.0)
    tree = vs.DecisionTreeClassifier(max_depth=1).fit(pd.DataFrame({name: x}), np.maximum(x, 19) // 2)
    chart = tree.draw()
    assert list(map(str, chart.layers[1].texts[0][:2])) == [name, "≤ 19.5"]
    assert list(chart.groups) == ["9.0", "10.0"]
