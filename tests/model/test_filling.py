"""--fill neighbors."""

import copy

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import LeaveOneOut

import voisin as vs
from voisin.cli import main
from voisin.model import file, filling
from voisin.model.filling import FILLERS
from voisin.recipe.legend import Coding
from voisin.recipe.recipe import Plan

pytestmark = pytest.mark.filterwarnings("ignore::voisin.VoisinWarning")
FILLED = "filled with the mean of the 5 nearest rows"


def people(rows=160):
    """The weight, which is often missing, goes with the height and the sex."""
    rng = np.random.default_rng(0)
    male, height = rng.random(rows) < 0.5, rng.normal(170, 10, rows)
    weight = height - 105 + 15 * male + rng.normal(size=rows)
    return pd.DataFrame(
        {
            "height": np.where(rng.random(rows) < 0.05, np.nan, height),
            "weight": np.where(rng.random(rows) < 0.3, np.nan, weight),
            "sex": np.where(male, "m", "f"),
            "town": rng.choice(["Lyon", "Nice", "Pau"], rows),
            "dose": weight + rng.normal(size=rows),
        }
    )


TABLE = people()
GAP = int(TABLE["weight"].isna().argmax())


def linear(table=TABLE, **options):
    return vs.study(table, "dose", **{"model": "linear", "fill": "neighbors", "cv": 3} | options)


@pytest.fixture(scope="module")
def study():
    return linear()


def test_cells_are_those_worked_out_by_hand():
    table = TABLE.dropna(subset="height").reset_index(drop=True)
    study = linear(table)
    train, filled = table.iloc[study.design.train], study.model.prepare(table)["weight"]
    known = train.dropna(subset="weight")
    for row in table[table["weight"].isna()].itertuples():
        squares = ((known["height"] - row.height) / train["height"].std(ddof=0)) ** 2
        squares += 2 * (known["sex"] != row.sex) + 2 * (known["town"] != row.town)
        assert filled[row.Index] == pytest.approx(known["weight"][squares.nsmallest(5).index].mean())
    np.testing.assert_array_equal(filled[table["weight"].notna()], table["weight"].dropna())


def test_rows_that_lack_the_telling_column_are_not_the_nearest():
    table = TABLE.assign(height=TABLE["height"].mask(TABLE.index % 2 == 0))
    sure = table["weight"].isna() & table["height"].notna()
    errors = linear(table, drop="town").model.prepare(table)["weight"] - table["dose"]
    assert errors[sure].abs().mean() < 0.25 * table["dose"].std()


def test_validation_can_choose_it_and_units_do_not_count(study):
    both = linear(fill="median,neighbors")
    assert both.best.params["fill"] == "neighbors"
    np.testing.assert_array_equal(both.scores.values[1], study.scores.values[0])
    other = TABLE.assign(height=TABLE["height"] * 1e6 + 1e9)
    np.testing.assert_allclose(
        linear(other).model.prepare(other)["weight"], study.model.prepare(TABLE)["weight"]
    )


def test_held_out_rows_and_the_target_fill_nothing(study):
    inputs, train = study.problem.inputs, np.arange(100)
    altered = copy.deepcopy(inputs)
    altered.values[100:150, :2] += 7
    plan = Plan.of(Coding(), {"fill": "neighbors"}, FILLERS)
    first, second = (plan.learn(one, train, final=False).matrix(one) for one in (inputs, altered))
    assert np.isnan(inputs.values[150:, 1]).any()
    np.testing.assert_array_equal(first[np.r_[:100, 150:160]], second[np.r_[:100, 150:160]])
    np.testing.assert_array_equal(first, plan.learn(inputs, train).matrix(inputs))
    blind = linear(TABLE.assign(dose=TABLE["dose"] ** 3))
    np.testing.assert_array_equal(blind.model.prepare(TABLE), study.model.prepare(TABLE))


def test_leaving_one_out_equals_separate_splits():
    options = {"model": "knn", "k": 3, "test_size": 0, "score": "mae"}
    quick, slow = (
        linear(TABLE[:25], cv=cv, **options) for cv in ("loo", list(LeaveOneOut().split(TABLE[:25])))
    )
    assert quick.scores.values[0, :, 0].mean() == pytest.approx(slow.scores.values[0, :, 0].mean())


@pytest.mark.parametrize("options", [{}, {"model": "knn", "k": 3, "scale": "rank"}])
def test_a_saved_model_fills_one_row_as_it_fills_a_batch(tmp_path, options):
    model = linear(**options).model
    (notice,) = vs.save(model, tmp_path / "m.voisin")
    assert notice.code == "rows-in-model" and "128 training rows" in str(notice)
    loaded = vs.load(tmp_path / "m.voisin")
    np.testing.assert_array_equal(loaded.predict(TABLE), model.predict(TABLE))
    singly = [loaded.prepare(TABLE[row : row + 1])[0] for row in range(12)]
    np.testing.assert_array_equal(singly, model.prepare(TABLE)[:12])


@pytest.mark.parametrize("change", [{"k": 0}, {"measured": [0, 1, 2, 9]}, {"measured": [1, 0, 2, 3]}])
def test_a_damaged_file_is_refused(study, change):
    state = file.model_state(study.model)
    state["recipe"]["filler"] |= change
    with pytest.raises(ValueError, match="filling"):
        file.restore_model(state)


def test_other_kinds_of_column_and_strange_rows():
    rng, rows = np.random.default_rng(1), len(TABLE)
    days = pd.Series(np.datetime64("2024-01-01") + np.arange(rows)).mask(rng.random(rows) < 0.1)
    table = TABLE.assign(
        day=days,
        debt=np.where(TABLE["sex"] == "m", rng.random(rows), 0) + TABLE["weight"] * 0,
        size=rng.choice(["S", "M", "L", None], rows),
        town=TABLE["town"].mask(rng.random(rows) < 0.1),
    )
    study = linear(table, ordinal={"size": ["S", "M", "L"]})
    steps = {note.name: str(note.steps[0]) for note in study.columns}
    assert FILLED in steps["size"] and FILLED in steps["debt"]
    assert "median" in steps["day"] and "level of their own" in steps["town"]
    strange = table[:3].assign(height=[1e150, None, 170], weight=None, sex=["x", None, "f"], town="Metz")
    filled = study.model.prepare(strange)["weight"]
    assert ((filled > TABLE["weight"].min()) & (filled < TABLE["weight"].max())).all()


def test_a_file_holds_a_sample_of_many_rows_and_none_if_there_is_no_number(tmp_path, monkeypatch):
    monkeypatch.setattr(filling, "_MOST_ROWS", 50)
    assert "50 training rows" in str(vs.save(linear(), tmp_path / "m.voisin")[0])
    assert vs.save(linear(columns="sex,town"), tmp_path / "m.voisin") == []
    assert len(vs.load(tmp_path / "m.voisin").predict(TABLE)) == len(TABLE)


def test_the_user_is_told_how_cells_were_filled(study):
    assert FILLED in " ".join(str(study).split())
    assert f"{TABLE.isna().sum().sum()} missing cells {FILLED}" in str(study.model.prepare(TABLE).notices[0])
    assert FILLED in str(vs.explain(study, TABLE, GAP).notices[0])
    assert "filled from neighbours" in str(vs.explain(linear(model="knn", k=3), TABLE, GAP))


@pytest.mark.parametrize(
    "options", [{"model": "knn", "cv": None}, {"model": "tree"}, {"model": "knn", "metric": "gower"}]
)
def test_a_model_that_takes_missing_cells_says_so(options):
    asked, plain = (linear(fill=fill, **options) for fill in ("median,neighbors", None))
    assert "fill-unused" in [notice.code for notice in asked.notices]
    np.testing.assert_array_equal(asked.model.predict(TABLE), plain.model.predict(TABLE))


def test_in_a_comparison_it_goes_to_the_models_that_need_it():
    study = linear(model="linear,tree")
    assert {one.family for one in study.scores.candidates if "fill" in one.params} == {"linear"}
    assert "for this model" in next(str(one) for one in study.notices if one.code == "fill-unused")


def test_a_mistyped_choice(examples, capsys):
    assert main(["study", str(examples / "titanic.csv"), "--target", "Survived", "--fill", "neighbours"]) == 2
    assert 'Did you mean "neighbors"?' in capsys.readouterr().err
