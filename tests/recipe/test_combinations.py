"""The check for values that are each ordinary, but never come together."""

import numpy as np
import pytest

import voisin as vs
from voisin.recipe import combinations
from voisin.recipe.recipe import Recipe
from voisin.recipe.report import Gaps

ODD = {
    "height": [185, 170, 170, 170, 1e4, None],
    "weight": [55, 70, 70, 70, 55, 55],
    "age": [40, 20, 40, 20, 40, 20],
    "status": ["working", "Retired", "working", "unheard of", "working", None],
    "noise": [0] * 6,
}


def people(rows, seed):
    random = np.random.default_rng(seed)
    height, age = random.normal(170, 10, rows), random.uniform(18, 90, rows)
    status = np.where(age + random.normal(0, 3, rows) > 63, "retired", "working")
    table = {"height": height, "weight": height - 100 + random.normal(0, 4, rows), "age": age}
    return table | {"status": status, "noise": random.normal(size=rows), "y": age + random.normal(size=rows)}


@pytest.fixture(scope="module")
def model():
    return vs.study(people(600, 0), "y", model="linear", cv="none").model


def test_odd_pairs_are_named_once_and_survive_saving(model, tmp_path):
    vs.save(model, tmp_path / "m.voisin")
    for one in (model, vs.load(tmp_path / "m.voisin")):
        far, odd = Gaps(one.recipe).add(one.read(ODD)).far_notices()
        assert "(row 5)" in str(far)
        assert "height with weight, age with status (rows 1, 2)" in str(odd)
    with pytest.warns(vs.VoisinWarning, match="1 row combines"):
        model.predict({name: cells[:1] for name, cells in ODD.items()})


def test_ordinary_rows_seldom_raise_it(model):
    assert Gaps(model.recipe).add(model.read(people(5_000, 1))).odd.count <= 15


def test_no_training_row_is_odd_when_only_a_sample_was_counted(model, monkeypatch):
    monkeypatch.setattr(combinations, "_MOST_ROWS", 200)
    table = people(5_000, 2)
    table["height"][-1], table["weight"][-1] = 185, 55
    inputs = model.read(table)
    known = combinations.Combinations.learn(inputs, np.arange(len(inputs)))
    assert known.odd.any() and not known.find(inputs).any()


@pytest.mark.parametrize("part", ["columns", "pairs", "odd"])
def test_a_damaged_state_is_refused(model, part):
    state = model.recipe.state()
    saved = state["combinations"]
    saved[part] = saved[part][:, 1:] if part == "odd" else saved[part] + 99
    with pytest.raises(ValueError, match="odd combinations"):
        Recipe.restore(state)
