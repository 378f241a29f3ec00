"""The contract that every encoder keeps. A new encoder adds its column to COLUMNS."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

import voisin as vs
from voisin.locale import msg, render
from voisin.recipe.encoder import Encoder
from voisin.recipe.inputs import Inputs, Source
from voisin.recipe.legend import Coding, Feature
from voisin.recipe.recipe import ENCODERS, Plan, Recipe
from voisin.recipe.report import Gaps, column_notes

SIZE = 80
WORDS = ["red fox", "blue whale", "old oak", "wet sand", "猫と犬"]
MOMENTS = (np.datetime64("2023-01-01T00") + 131 * np.arange(SIZE)).astype(str)
# The cells of training, of which the third is then emptied, and a cell unlike them.
COLUMNS = {
    "number": ([3, 1.5, 2, 8, 3] * (SIZE // 5), 400),
    "date": (["2024-03-01", "2024-01-15", "2024-02-02", "2024-03-01"] * (SIZE // 4), "1990-01-01"),
    "ordinal": (["low", "mid", "mid", "low"] * (SIZE // 4), "top"),
    "category": (["a", "c", "d", "a"] * (SIZE // 4), "b"),
    "calendar": ([f"{moment}:00" for moment in MOMENTS], "1960-01-01 10:30"),
    "many levels": ([f"shop {row % 14}" for row in range(SIZE)], "kiosk"),
    "text": ([f"{WORDS[row % 5]} by the {WORDS[row // 5 % 5]}" for row in range(SIZE)], "Zürich ☃"),
}
ORDERS = {"ordinal": ("low", "mid", "high", "higher", "top")}
TRAINING = np.arange(SIZE)
# It follows the shops, and the weekdays of MOMENTS.
Y = np.append(TRAINING % 14 + 9 * np.is_busday(MOMENTS.astype("M8[D]")) + TRAINING % 3 / 2, 0.0)
PLANS = [Plan(Coding(), scale) for scale in ("range", "standard", "rank")] + [
    Plan(Coding("contrast"), "none"),
    Plan(Coding("codes", fill=False), "none"),
    Plan(Coding("codes", fill=False, level_means=True, cycle_levels=True), "none"),
]

each_role = pytest.mark.parametrize("role", ENCODERS)
each_plan = pytest.mark.parametrize("plan", PLANS, ids=lambda plan: f"{plan.coding.categories}-{plan.scale}")


@dataclass(frozen=True, eq=False)
class Answers:
    """A target whose folds do not depend on it."""

    y: np.ndarray
    numeric, weights = True, None

    def take(self, rows):
        return Answers(self.y[rows])

    def fold_numbers(self, count, rng):
        return rng.permutation(len(self.y)) % count


def inputs_of(*roles, rows=slice(None)):
    """Rows as a model reads them, which no encoder can take for its training rows."""
    cells = {role: [*COLUMNS[role][0][:2], None, *COLUMNS[role][0][3:], COLUMNS[role][1]] for role in roles}
    types = [column.type for column in vs.read_table(cells).columns(roles)]
    table = vs.read_table({role: column[rows] for role, column in cells.items()})
    sources = [
        Source(role, type, ORDERS.get(role, ()), "" if role in (type.kind, *ORDERS) else role)
        for role, type in zip(roles, types, strict=True)
    ]
    assert tuple(source.role for source in sources) == roles
    return Inputs.of(sources, table.columns(roles, types), table.row_numbers)


def learn(plan, inputs, rows=TRAINING, y=Y):
    return plan.learn(inputs, rows, target=Answers(y))


@each_role
@each_plan
def test_other_rows_teach_nothing(role, plan):
    inputs = inputs_of(role)
    among, alone = learn(plan, inputs), learn(plan, inputs.take(TRAINING), y=Y[TRAINING])
    np.testing.assert_equal(among.state(), alone.state())
    assert among.key() == alone.key()


@each_role
@each_plan
def test_a_rows_answer_does_not_reach_its_own_coordinates(role, plan):
    inputs, changed = replace(inputs_of(role), studied=True), Y + 3 * (np.arange(len(Y)) == 7)
    before, after = (learn(plan, inputs, y=y).matrix(inputs)[7] for y in (Y, changed))
    np.testing.assert_array_equal(before, after)


@each_role
@each_plan
def test_recipes_with_one_key_give_one_matrix(role, plan):
    inputs, matrices = replace(inputs_of(role), studied=True), {}
    rows = [0, 0, 1, 2, 3, 4, SIZE]
    for row in rows:
        recipe = learn(plan, inputs, np.delete(np.arange(len(inputs)), row))
        matrix = recipe.matrix(inputs)
        np.testing.assert_array_equal(matrices.setdefault(recipe.key(), matrix), matrix)
    assert len(matrices) < len(rows)


@each_role
@each_plan
def test_a_row_is_the_same_alone_in_a_batch_and_once_restored(role, plan):
    inputs = inputs_of(role)
    recipe = learn(plan, inputs)
    matrix, restored = recipe.matrix(inputs), Recipe.restore(recipe.state())
    assert matrix.shape == (len(inputs), len(recipe.features))
    assert {feature.source for feature in recipe.features} == {role}
    assert len({feature.name for feature in recipe.features}) == recipe.width
    assert np.isfinite(np.delete(matrix, [2, SIZE], axis=0) if not plan.coding.fill else matrix).all()
    for row in (0, 1, 2, 3, 41, SIZE):
        np.testing.assert_array_equal(
            restored.matrix(inputs_of(role, rows=slice(row, row + 1)))[0], matrix[row]
        )
    assert restored.matrix(inputs.take(TRAINING[:0])).shape == (0, recipe.width)


@each_role
@each_plan
def test_a_column_that_is_empty_in_training_is_harmless(role, plan):
    inputs = inputs_of(role)
    matrix = Recipe.restore(learn(plan, inputs, np.array([2])).state()).matrix(inputs)
    assert len(np.unique(np.nan_to_num(matrix), axis=0)) == 1


def damaged(value):
    """What no encoder can have learned in its place."""
    yield "x"
    if isinstance(value, np.ndarray):
        yield from (value[:0], value[np.newaxis], np.full(value.shape, np.nan))
    if isinstance(value, dict):
        yield from ({"century": [1]}, {"weekday": []}, {"weekday": [2, 1]}, {"weekday": [8]})


@each_role
def test_a_damaged_state_is_refused(role):
    state = learn(PLANS[0], inputs_of(role)).state()
    (column,) = state["columns"]
    for name, value in column["learned"].items():
        for wrong in damaged(value):
            with pytest.raises((ValueError, TypeError)):
                Recipe.restore(state | {"columns": [column | {"learned": column["learned"] | {name: wrong}}]})
    with pytest.raises(ValueError, match="the columns"):
        Recipe.restore(state | {"columns": [column | {"treatment": "number"}]})


@each_role
def test_missing_and_unusual_cells_are_reported(role):
    inputs = inputs_of(role)
    recipe = learn(PLANS[0], inputs)
    missing, *unusual = Gaps(recipe).add(inputs).notices()
    (note,) = column_notes(recipe, inputs)
    assert render(note.steps[0]) in str(missing)
    assert (note.role, note.missing) == (inputs.sources[0].kind, 1)
    # Every new text is unseen.
    assert [notice.code in ("unseen-level", "far-rows") for notice in unusual] == [True] * (role != "text")


@each_plan
def test_columns_of_several_kinds_keep_their_order(plan):
    roles = tuple(reversed(ENCODERS))
    matrices = [learn(plan, inputs).matrix(inputs) for inputs in map(inputs_of, roles)]
    inputs = inputs_of(*roles)
    np.testing.assert_array_equal(learn(plan, inputs).matrix(inputs), np.hstack(matrices))


@dataclass(frozen=True, eq=False)
class WeekEncoder(Encoder):
    """The days since the first in training, and whether the day is a Sunday."""

    title = msg("date")
    width = 2
    first: float

    @classmethod
    def learn(cls, part, column):
        return cls(part.inputs.sources[column], part.coding, part.inputs.values[part.rows, column].min())

    def apply(self, inputs, column, start):
        def write(rows, out):
            days = inputs.values[rows, column]
            out[:, start], out[:, start + 1] = days - self.first, days % 7 == 3

        return write

    def features(self):
        return [Feature(f"{self.source.name} {part}", self.source.name) for part in ("elapsed", "Sunday")]

    def describe(self):
        return [msg("counted in days")]

    def state(self):
        return {"first": self.first}

    @classmethod
    def restore(cls, source, coding, state):
        return cls(source, coding, state["first"])


def test_a_new_encoder_needs_only_its_line_in_the_table(monkeypatch, tmp_path):
    monkeypatch.setitem(ENCODERS, "calendar", WeekEncoder)
    days = np.datetime64("2024-01-01") + np.arange(70)
    sales = 10.5 + 5 * (np.arange(70) % 7 == 6)
    study = vs.study({"day": days, "sales": sales}, "sales", task="regression", model="linear")
    vs.save(study, tmp_path / "m")
    model, sunday = vs.load(tmp_path / "m"), {"day": "2024-06-02"}
    assert model.predict(sunday) == pytest.approx([15.5])
    assert vs.explain(model, sunday).to_dict()["prepared"] == {"day elapsed": 153, "day Sunday": 1}
    assert "date: counted in days" in study.text()
