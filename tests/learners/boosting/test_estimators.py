import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble

import voisin as vs
from tests.learners.boosting.twin import CATEGORICAL, mixed
from tests.learners.linear import contract
from voisin.document.blocks import Grid
from voisin.document.terminal import as_text
from voisin.learners.learner import Evidence, Sample
from voisin.learners.units import Units

KINDS = [vs.BoostingClassifier, vs.BoostingRegressor]


def model_for(n_classes, **params):
    return KINDS[not n_classes](categorical_features=CATEGORICAL, random_state=0, **params)


@pytest.mark.parametrize("kind", KINDS)
def test_scikit_learns_checks(kind):
    contract.passes_the_checks_of_scikit_learn(kind(max_iter=30))


@pytest.mark.parametrize("stops", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_a_sweep_equals_separate_fits(kind, stops):
    learner = kind(
        min_samples_leaf=2, subsample=0.5, early_stopping=stops, n_iter_no_change=3, random_state=0
    )
    contract.sweeps_as_separate_fits(learner, [{"max_iter": rounds} for rounds in (40, 1, 7, 15)])


@pytest.mark.parametrize("n_classes", [0, 2, 9])
def test_it_is_as_accurate_as_scikit_learn(n_classes):
    (X, y), (new, truth) = mixed(1000, n_classes), mixed(1000, n_classes, 1)
    ours = model_for(n_classes, max_iter=30, max_leaf_nodes=8).fit(X, y)
    kind = getattr(ensemble, type(ours).__name__.replace("Boosting", "HistGradientBoosting"))
    theirs = kind(categorical_features=CATEGORICAL, max_iter=30, max_leaf_nodes=8).fit(X, y)
    assert ours.score(new, truth) > theirs.score(new, truth) - 0.02


def test_early_stopping_keeps_the_best_round():
    X, y = mixed(300)
    model = model_for(0, early_stopping=True, max_iter=500, n_iter_no_change=7, min_samples_leaf=2).fit(X, y)
    assert model.n_iter_ == model.validation_errors_.argmin() + 1 == len(model.validation_errors_) - 7
    assert "Held-out error by round" in str(model.describe())


def test_early_stopping_holds_out_the_latest_rows():
    X, y = mixed(200)
    y[180:] += 1000
    sample = Sample(X, y, units=Units.of(y, True, np.arange(200), ordered=True))
    model = model_for(0, early_stopping=True).fit_sample(sample)
    assert model.predict(X).max() < 10
    assert model.validation_errors_[0] == pytest.approx(1000, rel=0.01)


def test_a_long_series_trains_on_its_latest_rows():
    X = np.arange(11_000.0)[:, np.newaxis]
    y = 10.0 * (X[:, 0] > 10_500)
    sample = Sample(X, y, units=Units.of(y, True, np.arange(len(y)), ordered=True))
    model = KINDS[True]().fit_sample(sample)
    assert model.predict(X[-1:]) == pytest.approx(10, abs=0.5)


def test_early_stopping_keeps_groups_whole():
    X, y = (np.repeat(each, 10, axis=0) for each in mixed(60))
    y = np.repeat(np.random.default_rng(0).normal(size=60), 10)
    model = model_for(0, early_stopping=True, min_samples_leaf=1)
    assert model.fit(X, y).validation_errors_.min() < 0.1
    grouped = Sample(X, y, units=Units.of(y, True, np.arange(600) // 10))
    assert model.fit_sample(grouped).validation_errors_.min() > 0.4


def test_weights_count_as_repeats():
    rng = np.random.default_rng(0)
    X, y, repeats = rng.integers(0, 4, (200, 3)), rng.normal(size=200), rng.integers(0, 4, 200)
    model = vs.BoostingRegressor(max_iter=5, max_leaf_nodes=4, min_samples_leaf=1, l2_regularization=3.0)
    weighted = model.fit(X, y, repeats).predict(X)
    assert_allclose(weighted, model.fit(X.repeat(repeats, 0), y.repeat(repeats)).predict(X), atol=1e-5)


def test_balanced_classes_start_level():
    X, y = np.zeros((40, 1)), np.arange(40) < 4
    assert_allclose(vs.BoostingClassifier(class_weight="balanced").fit(X, y).predict_proba(X), 0.5)


@pytest.mark.parametrize("unit", [2.0**-600, 2.0**490])
def test_the_targets_unit_changes_nothing(unit):
    X, y = mixed(200)
    assert_array_equal(model_for(0).fit(X, y * unit).predict(X) / unit, model_for(0).fit(X, y).predict(X))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("learning_rate", 0),
        ("max_iter", 2.5),
        ("max_leaf_nodes", 257),
        ("max_bins", 256),
        ("subsample", 0),
        ("early_stopping", "yes"),
        ("l2_regularization", -1),
        ("class_weight", "even"),
    ],
)
def test_a_wrong_parameter_is_refused_by_name(name, value):
    with pytest.raises(vs.VoisinError, match=name):
        vs.BoostingClassifier(**{name: value}).fit(*mixed(30, 2))


@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.filterwarnings("ignore:Column .b.")
def test_a_study_saves_explains_and_reports(n_classes, tmp_path):
    X, y = mixed(300, n_classes)
    table = {
        "a": X[:, 0],
        "b": X[:, 1],
        "c": [f"level {x}" for x in X[:, 2]],
        "y": y.astype(str) if n_classes else y,
    }
    study = vs.study(table, target="y", model="xgbTree", cv=2, param={"max_iter": [10, 20]})
    vs.save(study.model, tmp_path / "m")
    model = vs.load(tmp_path / "m")
    assert_array_equal(model.predict(table), study.model.predict(table))
    explanation = vs.explain(model, table, 5)
    grid = next(block for block in explanation.reasons if isinstance(block, Grid))
    *parts, total = (row[2].value for row in grid.rows)
    made = model.predict_proba(table)[5].max() if n_classes else model.predict(table)[5]
    assert sum(parts) == pytest.approx(total) == made
    assert "Taux d’apprentissage" in as_text(model.learner.describe(Evidence(model.legend)), lang="fr")


def test_a_state_with_other_classes_is_refused():
    state = model_for(3, max_iter=2).fit(*mixed(100, 3)).state()
    with pytest.raises(ValueError, match="base"):
        vs.BoostingClassifier().restore(state | {"classes": np.arange(4)})
    with pytest.raises(ValueError, match="base"):
        vs.BoostingRegressor().restore(state)
