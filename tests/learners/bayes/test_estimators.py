import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_wine
from sklearn.naive_bayes import CategoricalNB, GaussianNB

import voisin as vs
from tests.learners.bayes import twin
from tests.learners.linear import contract
from voisin.locale import render

pytestmark = pytest.mark.filterwarnings("error")


@given(st.integers(0, 10**6), st.integers(1, 20), st.sampled_from([0, 0.3, 0.9]))
def test_equals_the_plain_product_with_missing_cells_and_new_levels(seed, rows, missing):
    rng = np.random.default_rng(seed)
    X, queries = (rng.integers(0, top, (count, 4)).astype(float) for top, count in [(4, rows), (6, 5)])
    for cells in (X, queries):
        cells[rng.random(cells.shape) < missing] = np.nan
    y = rng.integers(0, 3, rows).tolist()
    fitted = vs.NaiveBayes(categorical=[1, 3], alpha=0.5, var_smoothing=0.5).fit(X, y)
    expected = [twin.probabilities(X.tolist(), y, query, [1, 3], 0.5, 0.5) for query in queries.tolist()]
    np.testing.assert_allclose(fitted.predict_proba(queries), expected)


def test_is_the_product_of_the_two_models_of_scikit_learn():
    X, y = load_wine(return_X_y=True, as_frame=True)
    levels, weights = (
        X[["alcohol", "hue"]].apply(pd.qcut, q=3, labels=False).add_prefix("level_"),
        1 + y.index % 3,
    )
    both = X.join(levels)
    ours = vs.NaiveBayes(categorical=list(levels), var_smoothing=1e-30).fit(both, y, weights)
    numbers, categories = (
        GaussianNB(var_smoothing=0).fit(X, y, weights),
        CategoricalNB().fit(levels, y, weights),
    )
    joint = numbers.predict_joint_log_proba(X) + categories.predict_joint_log_proba(levels)
    np.testing.assert_allclose(ours.predict_joint_log_proba(both), joint - categories.class_log_prior_)


def test_units_make_no_difference():
    X, y = load_wine(return_X_y=True)
    moved = np.column_stack([X * 10.0 ** np.linspace(-200, 200, 13), np.full(len(X), 0.1)])
    plain, scaled = (vs.NaiveBayes().fit(Z, y).predict_proba(Z) for Z in (X, moved))
    np.testing.assert_allclose(scaled, plain, rtol=1e-8)


def test_a_row_far_from_every_class_still_has_probabilities():
    assert vs.NaiveBayes().fit([[0], [1], [5], [7]], list("aabb")).predict_proba([[1e300]]).sum() == 1


def test_priors_replace_the_shares_of_the_classes():
    X, y = [[0], [1], [2], [3]], list("aaab")
    found = [
        vs.NaiveBayes(priors=p).fit(X, y).predict_proba([[np.nan]])[0] for p in (None, "uniform", [0, 1])
    ]
    np.testing.assert_allclose(found, [[0.75, 0.25], [0.5, 0.5], [0, 1]])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"categorical": [0]}, "holds 0.5"),
        ({"categorical": [1]}, "categorical is 1"),
        ({"alpha": 0}, "alpha is 0"),
        ({"priors": [0.5, 0.6]}, "add up to 1"),
    ],
)
def test_a_mistake_is_named(options, message):
    with pytest.raises(vs.VoisinError, match=message):
        vs.NaiveBayes(**options).fit([[0.5], [1]], [0, 1])


@pytest.mark.filterwarnings("ignore")
def test_passes_the_checks_of_scikit_learn():
    contract.passes_the_checks_of_scikit_learn(vs.NaiveBayes())


def test_a_sweep_equals_separate_fits():
    contract.sweeps_as_separate_fits(vs.NaiveBayes(categorical=[0]), [{"alpha": 2}, {"var_smoothing": 0.1}])


def test_bits_depend_on_neither_batch_nor_threads():
    contract.gives_the_same_bits_for_any_batch_and_threads(vs.NaiveBayes())


def test_the_state_is_restored_and_checked():
    learner = vs.NaiveBayes(categorical=[0, 2], bernoulli=True)
    contract.restores_its_state_and_no_damaged_one(learner, contract.sample_for(learner, 60))


@pytest.mark.parametrize("scale", ["none", "standard"])
def test_a_study_explains_in_the_units_of_the_table(examples, scale):
    passengers = pd.read_csv(examples / "titanic.csv")
    options = {
        "columns": ["Sex", "Age", "Fare"],
        "param": "var_smoothing=1e-9",
        "test_size": 0,
        "scale": scale,
        "cv": "none",
    }
    study = vs.study(passengers, "Survived", model="bayes", **options)
    # This man's age is missing.
    explanation = vs.explain(study.model, passengers, 5)
    grid, note, _ = explanation.working.blocks
    table = {render(row[0]): np.array([cell.value for cell in row[2:4]]) for row in grid.rows}
    assert table["Sex"] == pytest.approx([(468 + 1) / (549 + 2), (109 + 1) / (342 + 2)])
    fares = passengers.Fare[passengers.Survived == 0]
    gap = (passengers.Fare[5] - fares.mean()) / fares.std(ddof=0)
    assert table["Fare"][0] == pytest.approx(np.exp(-(gap**2) / 2) / fares.std(ddof=0) / np.sqrt(2 * np.pi))
    assert table["Product"] == pytest.approx(table["Prior probability"] * table["Sex"] * table["Fare"])
    assert table["Product"] / table["Product"].sum() == pytest.approx(
        list(explanation.probabilities.values())
    )
    assert render(note.text).endswith(": Age.")
    # Sex gains 0.217660 of the target's 0.960708 bits, and a little less once smoothed.
    sex = study.charts()["The columns that tell the classes apart"].numbers()[0]
    assert sex["value"] == pytest.approx(0.217660 / 0.960708, abs=0.003)


@pytest.mark.parametrize(("low", "high"), [(0, 1), (1, 2), (-0.3, 4.6)])
def test_two_values_are_counted_as_two_levels_and_a_third_as_the_nearer(low, high):
    rng = np.random.default_rng(0)
    X, y = rng.integers(0, [2, 3], (40, 2)).astype(float), rng.integers(0, 3, 40)
    X[::7, 0], weights = np.nan, np.arange(40) % 3
    queries = np.array([[0, 1], [1, 1], [np.nan, 1], [0.4, 2], [5, 2]])
    fitted = vs.NaiveBayes(bernoulli=True).fit(low + (high - low) * X, y, weights)
    expected = vs.NaiveBayes(categorical=[0]).fit(X, y, weights)
    nearer = np.column_stack([queries[:, 0].round().clip(0, 1), queries[:, 1]])
    np.testing.assert_allclose(
        fitted.predict_proba(low + (high - low) * queries), expected.predict_proba(nearer)
    )


@pytest.mark.parametrize("options", [{}, {"scale": "standard"}, {"row_weight": "w"}])
def test_in_a_study_a_column_of_0_and_1_is_a_category_unless_told_otherwise(options):
    table = {"flag": np.arange(60) % 12 == 1, "x": np.sin(np.arange(60)), "y": np.arange(60) % 2}
    table |= {"flag": table["flag"] * 1, "w": 1 + np.arange(60) % 5}
    options = options | {"model": "bayes", "columns": "flag,x", "cv": 2, "test_size": 0, "score": "log_loss"}
    plain, named, normal = (
        vs.study(table, "y", **options, **more)
        for more in ({}, {"categorical": "flag"}, {"param": "bernoulli=false"})
    )
    np.testing.assert_allclose(plain.scores.by_split(), named.scores.by_split(), rtol=1e-6)
    assert not np.allclose(plain.scores.by_split(), normal.scores.by_split())
    tables = [vs.explain(study, table, 1).working.blocks[0].rows for study in (plain, named)]
    assert [render(cell) for cell in tables[0][1]] == [render(cell) for cell in tables[1][1]]
