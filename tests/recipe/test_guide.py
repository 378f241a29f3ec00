"""The steps that learn from the target."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.recipe.test_recipe import inputs_of, messy, prepare
from voisin.learners.trees.gains import cut_gains
from voisin.recipe.guide import Guide, Weighting
from voisin.recipe.legend import Coding
from voisin.recipe.numeric import learned_knots
from voisin.recipe.recipe import Plan, Recipe

EVERYTHING = Plan(Coding(), "learned", "target", "learned", 1)
seeds = st.integers(0, 2**32 - 1)


def learn(cells, y, rows, n_classes=0, plan=EVERYTHING):
    inputs = inputs_of(cells)
    guide = Guide(inputs, rows, y, n_classes, lambda X, y: cut_gains(X, y, bool(n_classes), 0), 0)
    return plan.learn(inputs, rows, guide=guide)


@given(seeds, st.sampled_from([0, 2, 5]))
def test_other_rows_and_their_targets_teach_nothing(seed, n_classes):
    cells, other, rows = messy(seed, 60), messy(seed + 1, 60), np.arange(45)
    y = np.random.default_rng(seed).integers(0, n_classes or 99, 60)
    altered = {name: [*cells[name][:45], *other[name][45:]] for name in cells}
    altered["c"][-1] = "a new level"
    recipes = learn(cells, y, rows, n_classes), learn(altered, np.append(y[:45], y[:15]), rows, n_classes)
    np.testing.assert_equal(*map(Recipe.state, recipes))
    np.testing.assert_array_equal(
        prepare(Recipe.restore(recipes[0].state()), other), prepare(recipes[0], other)
    )


def test_weighting_equals_the_twin():
    rng = np.random.default_rng(0)
    X, weights, centre, directions = (rng.normal(size=shape) for shape in [(9, 4), 4, 4, (2, 4)])
    matrix = np.hstack([X, np.zeros((9, 2))])
    Weighting(weights, centre, directions).write(matrix)
    np.testing.assert_allclose(matrix, np.hstack([X * weights, (X - centre) @ directions.T]))


def test_a_learned_scale_stretches_where_the_forest_cuts():
    values, scaled = learned_knots(np.arange(10.0), np.array([6.5]), np.array([1.0]))
    steps = np.diff(scaled)
    assert (values.tolist(), scaled[0], scaled[-1]) == (list(range(10)), 0, 1)
    assert steps[6] > 5 * steps[0] > 0


def test_levels_with_like_targets_stand_together():
    cells, y = {"c": list("abcd") * 20}, np.tile([0.0, 9, 0, 9], 20)
    recipe = learn(cells, y, np.arange(80), plan=Plan(Coding(), "range", "target"))
    assert prepare(recipe, {"c": list("abcdz")}).ravel() == pytest.approx([-0.5, 0.5, -0.5, 0.5, 0])


def test_the_trend_follows_a_linear_target():
    rng = np.random.default_rng(0)
    cells = {name: rng.normal(size=300) for name in "abc"}
    y = cells["a"] - 2 * cells["b"]
    matrix = prepare(learn(cells, y, np.arange(300), plan=Plan(Coding(), "range", trend=3)), cells)
    assert np.corrcoef(matrix[:, 3], y)[0, 1] > 0.999
    assert matrix[:, 3].var() == pytest.approx(9 * matrix[:, :3].var(axis=0).sum())
