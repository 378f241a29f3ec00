import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import voisin as vs
from voisin.recipe.columns import reason_to_leave_out
from voisin.recipe.inputs import Inputs, Source
from voisin.recipe.kernels import bend
from voisin.recipe.legend import Coding
from voisin.recipe.recipe import Plan, Recipe
from voisin.recipe.report import Gaps

SCALES = ["range", "standard", "rank", "none"]
seeds = st.integers(0, 2**32 - 1)


def inputs_of(cells, sources=None):
    table = vs.read_table(cells)
    columns = table.columns(table.names, sources and [source.type for source in sources])
    return Inputs.of(sources or [Source(c.name, c.type) for c in columns], columns, table.row_numbers)


def learn(cells, scale="range", rows=None, **coding):
    inputs = inputs_of(cells)
    return Plan(Coding(**coding), scale).learn(inputs, np.arange(len(inputs)) if rows is None else rows)


def prepare(recipe, cells):
    return recipe.matrix(inputs_of(cells, recipe.sources))


def messy(seed, rows=25):
    rng = np.random.default_rng(seed)
    return {
        "x": np.where(rng.random(rows) < 0.2, np.nan, rng.integers(0, 9, rows)),
        "z": rng.normal(1e9, 1, rows),
        "c": [rng.choice(["a", "b", "c", "d", None], p=[0.4, 0.3, 0.15, 0.05, 0.1]) for _ in range(rows)],
    }


def plain_scaling(train, new, scale):
    train, new = (np.where(np.isnan(x), np.nanmedian(train), x) for x in (train, new))
    if scale == "rank":
        order = np.argsort(train)
        return np.interp(new, train[order], (stats.rankdata(train)[order] - 1) / (len(train) - 1))
    if scale == "range":
        return (new - min(train)) / (max(train) - min(train))
    return (new - train.mean()) / train.std(ddof=1) if scale == "standard" else new


@given(seeds, st.sampled_from(SCALES))
def test_numbers_are_prepared_as_by_the_twin(seed, scale):
    cells = messy(seed)
    matrix = prepare(learn(cells, scale, np.arange(18)), cells)
    for position, name in enumerate("xz"):
        np.testing.assert_allclose(
            matrix[:, position], plain_scaling(cells[name][:18], cells[name], scale), atol=1e-6
        )


@given(seeds, st.sampled_from(SCALES))
def test_features_lead_back_to_the_users_units(seed, scale):
    cells = messy(seed)
    recipe = learn(cells, scale)
    np.testing.assert_allclose(
        recipe.features[1].original(prepare(recipe, cells)[:, 1]), cells["z"], rtol=1e-14
    )


@given(seeds, st.sampled_from(SCALES))
def test_other_rows_teach_nothing(seed, scale):
    cells, other = messy(seed), messy(seed + 1)
    altered = {name: [*cells[name][:18], *other[name][18:]] for name in cells}
    altered["c"][-1], altered["x"][-1] = "new", 1000
    assert learn(cells, scale, np.arange(18)).key() == learn(altered, scale, np.arange(18)).key()


@given(seeds, st.sampled_from(["range", "none"]))
def test_rows_said_to_be_alike_leave_the_same_recipe(seed, scale):
    inputs, plan = inputs_of(messy(seed)), Plan(Coding(), scale)
    kinds, keys = plan.alike_when_left_out(inputs), {}
    for row, kind in enumerate(kinds):
        key = plan.learn(inputs, np.delete(np.arange(len(inputs)), row), final=False).key()
        assert keys.setdefault(kind, key) == key
    assert len(keys) < 15


@pytest.mark.parametrize("scale", SCALES)
def test_a_restored_recipe_gives_the_same_bits(scale):
    recipe = learn(messy(0), scale)
    np.testing.assert_array_equal(
        prepare(Recipe.restore(recipe.state()), messy(1)), prepare(recipe, messy(1))
    )


@pytest.mark.parametrize("scale", SCALES)
def test_a_constant_column_adds_nothing_to_any_distance(scale):
    assert prepare(learn({"x": [4, 4]}, scale), {"x": [4, 1000]}).tolist() == [[0], [0]]


def test_the_fill_and_the_range_come_from_training():
    cells = {"x": [0, 10, None, 1000]}
    assert prepare(learn(cells, rows=np.arange(3)), cells).ravel().tolist() == [0, 1, 0.5, 100]


@pytest.mark.parametrize(("levels", "width"), [("ab", 1), ("abd", 3)])
def test_an_unseen_level_is_equally_far_from_all_and_is_counted(levels, width):
    recipe = learn({"c": list(levels)})
    known, new = prepare(recipe, {"c": list(levels)}), prepare(recipe, {"c": ["c"]})
    assert known.shape[1] == width
    assert len(set(np.linalg.norm(known - new, axis=1))) == 1
    (notice,) = Gaps(recipe).add(inputs_of({"c": ["c", "A", "c"]})).notices()
    assert (notice.code, str(notice)) == (
        "unseen-level",
        'Column "c": 2 rows have a level not seen in training (c).',
    )


def test_every_kind_of_missing_is_one_level():
    cells = pd.DataFrame({"c": pd.Series(["a", None, np.nan, pd.NA], dtype=object)})
    recipe = learn(cells)
    assert recipe.encoders[0].levels == ("a", None)
    assert prepare(recipe, cells).ravel().tolist() == [0, 1, 1, 1]


def test_codes_keep_missing_and_unseen_cells_missing():
    recipe = learn({"c": ["a", "b", None], "x": [1, 2, None]}, "none", categories="codes", fill=False)
    np.testing.assert_array_equal(
        prepare(recipe, {"c": ["b", "z"], "x": [None, 7]}), [[1, np.nan], [np.nan, 7]]
    )


def test_dates_are_numbers():
    cells = {"day": ["2024-01-01", "2024-01-11", "2024-01-02"]}
    recipe = learn(cells)
    assert prepare(recipe, cells).ravel().tolist() == [0, 1, 0.1]
    assert recipe.features[0].show(0.1) == "2024-01-02"


def test_identifiers_and_free_text_are_recognised(examples):
    table = vs.read_table(examples / "titanic.csv")
    columns, rows = table.columns(table.names), np.arange(0, len(table), 2)
    useless = [column.name for column in columns if reason_to_leave_out(column, rows)]
    assert useless == ["PassengerId", "Name", "Ticket", "Cabin"]


@pytest.mark.parametrize(
    ("name", "values", "left_out"),
    [
        ("N° client", np.arange(40) * 7 + 1000, True),
        ("customerID", np.arange(80) // 2 * 3, True),
        ("X", np.arange(40) + 1, True),
        ("year", np.arange(40) + 1980, False),
        ("acid", np.arange(40) * 3, False),
        ("温度", np.arange(40) * 3, False),
        ("store_id", np.arange(40) % 3, False),
        ("index", np.arange(40) / 7, False),
    ],
)
def test_measurements_are_not_taken_for_identifiers(name, values, left_out):
    column = vs.read_table({name: values}).column(name)
    assert (reason_to_leave_out(column, np.arange(len(values))) is not None) == left_out


@given(seeds, st.sampled_from([2, 3, 64, 999]))
def test_bending_is_numpys_interpolation(seed, count):
    rng = np.random.default_rng(seed)
    knots, matrix = np.sort(rng.normal(size=(2, count))), rng.normal(0, 2, (70, 3))
    matrix[::3, 1] = rng.choice([*knots[0], np.nan], len(matrix[::3]))
    expected = matrix.copy()
    expected[:, 1] = np.interp(matrix[:, 1], *knots)
    bend(matrix, 1, knots, np.empty(70, np.intp))
    np.testing.assert_allclose(matrix, expected, rtol=0, atol=1e-14)


@given(seeds)
def test_levels_are_coded_as_by_the_twin(seed):
    cells = {"c": messy(seed)["c"]}
    seen = [level for level in ("a", "b", "c", "d", None) if level in cells["c"][:18]]
    if len(seen) > 2:
        expected = [[float(cell == level) for level in seen] for cell in cells["c"]]
        assert prepare(learn(cells, rows=np.arange(18)), cells).tolist() == expected


def test_a_postcode_that_was_a_number_in_training_is_known_with_its_zero():
    table = {"code": [1000, 75001, 13008] * 10, "y": [1.5, 2.5, 4.5] * 10}
    model = vs.study(table, "y", categorical="code", model="linear", cv=2).model
    np.testing.assert_allclose(model.predict({"code": ["01000", "75001"]}), [1.5, 2.5])
