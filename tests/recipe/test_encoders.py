"""The contract that every encoder keeps. A new encoder adds its column to COLUMNS."""

from dataclasses import dataclass

import numpy as np
import pytest

import voisin as vs
from voisin.locale import msg, render
from voisin.recipe.encoder import Encoder
from voisin.recipe.inputs import Inputs, Source
from voisin.recipe.legend import Coding, Feature
from voisin.recipe.recipe import ENCODERS, Plan, Recipe
from voisin.recipe.report import Gaps, column_notes

# The cells of training, with one missing, and then a cell unlike them.
COLUMNS = {
    "number": [3, 1.5, None, 8, 3, 400],
    "date": ["2024-03-01", "2024-01-15", None, "2024-02-02", "2024-03-01", "1990-01-01"],
    "ordinal": ["low", "mid", None, "mid", "low", "top"],
    "category": ["a", "c", None, "d", "a", "b"],
}
ORDERS = {"ordinal": ("low", "mid", "high", "higher", "top")}
TRAINING = np.arange(5)
PLANS = [Plan(Coding(), scale) for scale in ("range", "standard", "rank")] + [
    Plan(Coding("contrast"), "none"),
    Plan(Coding("codes", fill=False), "none"),
]

each_role = pytest.mark.parametrize("role", ENCODERS)
each_plan = pytest.mark.parametrize("plan", PLANS, ids=lambda plan: f"{plan.coding.categories}-{plan.scale}")


def inputs_of(*roles):
    table = vs.read_table({role: COLUMNS[role] for role in roles})
    columns = table.columns(roles)
    inputs = Inputs.of(
        [Source(c.name, c.type, ORDERS.get(c.name, ())) for c in columns], columns, table.row_numbers
    )
    assert tuple(source.role for source in inputs.sources) == roles
    return inputs


@each_role
@each_plan
def test_other_rows_teach_nothing(role, plan):
    inputs = inputs_of(role)
    among, alone = plan.learn(inputs, TRAINING), plan.learn(inputs.take(TRAINING), TRAINING)
    np.testing.assert_equal(among.state(), alone.state())
    assert among.key() == alone.key()


@each_role
@each_plan
def test_recipes_with_one_key_give_one_matrix(role, plan):
    inputs, matrices = inputs_of(role), {}
    for row in range(len(inputs)):
        recipe = plan.learn(inputs, np.delete(np.arange(len(inputs)), row))
        matrix = recipe.matrix(inputs)
        np.testing.assert_array_equal(matrices.setdefault(recipe.key(), matrix), matrix)
    assert len(matrices) < len(inputs)


@each_role
@each_plan
def test_a_row_is_the_same_alone_in_a_batch_and_once_restored(role, plan):
    inputs = inputs_of(role)
    recipe = plan.learn(inputs, TRAINING)
    matrix, restored = recipe.matrix(inputs), Recipe.restore(recipe.state())
    assert matrix.shape == (len(inputs), len(recipe.features))
    assert np.isfinite(matrix).all() == plan.coding.fill
    for row in range(len(inputs)):
        np.testing.assert_array_equal(restored.matrix(inputs.take(np.array([row])))[0], matrix[row])


@each_role
def test_missing_and_unusual_cells_are_reported(role):
    inputs = inputs_of(role)
    recipe = PLANS[0].learn(inputs, TRAINING)
    missing, unusual = Gaps(recipe).add(inputs).notices()
    (note,) = column_notes(recipe, inputs)
    assert render(note.steps[0]) in str(missing)
    assert (note.role, note.missing) == (role, 1)
    assert unusual.code in ("unseen-level", "far-rows")


@each_plan
def test_columns_of_several_kinds_keep_their_order(plan):
    roles = tuple(reversed(ENCODERS))
    matrices = [plan.learn(inputs, TRAINING).matrix(inputs) for inputs in map(inputs_of, roles)]
    inputs = inputs_of(*roles)
    np.testing.assert_array_equal(plan.learn(inputs, TRAINING).matrix(inputs), np.hstack(matrices))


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
    monkeypatch.setitem(ENCODERS, "date", WeekEncoder)
    days = np.datetime64("2024-01-01") + np.arange(70)
    sales = 10.5 + 5 * (np.arange(70) % 7 == 6)
    study = vs.study({"day": days, "sales": sales}, "sales", task="regression", model="linear")
    vs.save(study, tmp_path / "m")
    model, sunday = vs.load(tmp_path / "m"), {"day": "2024-06-02"}
    assert model.predict(sunday) == pytest.approx([15.5])
    assert vs.explain(model, sunday).to_dict()["prepared"] == {"day elapsed": 153, "day Sunday": 1}
    assert "date: counted in days" in study.text()
