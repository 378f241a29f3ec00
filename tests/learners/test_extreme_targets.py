"""A target's unit changes nothing but the unit of the answers, up to the limit of 1e150."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

import voisin as vs
from voisin.document.terminal import as_text
from voisin.learners.learner import Evidence, Sample

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(120, 2))
Y = np.tanh(X[:, 0] + RANDOM.normal(size=120) / 3)
UNITS = [1e-200, 1e120, 1e150]
MODELS = {
    "knn": {"model": "knn"},
    "tree": {"model": "tree"},
    "forest": {"model": "forest", "param": "n_estimators=10"},
    "linear": {"model": "linear"},
    "descent": {"model": "linear", "param": {"solver": "descent", "max_iter": 3}},
}


def table(unit):
    return {"a": X[:, 0], "b": X[:, 1], "y": Y * unit}


@pytest.mark.parametrize("unit", UNITS)
@pytest.mark.parametrize("name", MODELS)
def test_a_study_its_file_and_its_intervals(name, unit, tmp_path):
    plain, study = (vs.study(table(u), target="y", cv=2, score="mae", **MODELS[name]) for u in (1, unit))
    vs.save(study.model, tmp_path / "m")
    model = vs.load(tmp_path / "m")
    assert_allclose(
        model.predict_interval(table(1)) / unit, plain.model.predict_interval(table(1)), atol=1e-9
    )
    section = model.learner.describe(Evidence(model.legend, study.training))
    for document in (section, vs.explain(model, table(1)).working):
        assert not re.search(r"undefined|\binf\b|\d{30}|(,\d{3}){9}", as_text(document, width=10_000))


@pytest.mark.parametrize("unit", UNITS)
def test_a_forest_measures_its_columns_and_its_errors(unit):
    plain, forest = (
        vs.RandomForestRegressor(30, oob_score=True, random_state=0).fit(X, Y * u) for u in (1, unit)
    )
    assert_allclose(forest.feature_importances_, plain.feature_importances_)
    assert forest.oob_score_ == pytest.approx(plain.oob_score_)
    assert f"{plain.oob_errors_[-1] ** 0.5 * unit:.5g}" in as_text(
        forest.describe(Evidence(forest._legend(), Sample(X, Y * unit)))
    )


@pytest.mark.parametrize("name", ["ccp_alpha", "min_impurity_decrease"])
def test_penalties_stay_in_the_units_of_the_target(name):
    plain, tree = (vs.DecisionTreeRegressor(**{name: 0.01 * u * u}).fit(X, Y * u) for u in (1, 1e120))
    assert 1 < tree.get_n_leaves() == plain.get_n_leaves() < 20


def test_the_limit_of_a_tree_is_that_of_a_study():
    with pytest.raises(vs.VoisinError, match=r"the limit is 1e\+150"):
        vs.DecisionTreeRegressor().fit(X, Y * 1e151)


def test_the_costs_of_a_descent_do_not_vanish():
    plain, tiny = (vs.GradientDescentRegressor(max_iter=3).fit(X, Y * u).trace_ for u in (1, 1e-200))
    assert_allclose(tiny.cost / tiny.least_cost, plain.cost / plain.least_cost)
    assert "Costs are those of the target divided by 1e-201." in " ".join(str(tiny).split())
