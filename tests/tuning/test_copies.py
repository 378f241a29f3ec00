"""Copies stay on one side of every split. Rows that are equal by chance do not."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import KFold

import voisin as vs
from voisin.study.definition import define_problem
from voisin.study.options import Options


def noise_with_copied_frauds(rows=3000, frauds=100):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(rows, 4))).add_prefix("x")
    table["y"] = np.where(np.arange(rows) < frauds, "fraud", "ok")
    return pd.concat([table, table[:frauds]]).sample(frac=1, random_state=0)


def posed(table, target="y", **options):
    return define_problem(vs.read_table(table), target, Options(**options))


def codes(study):
    return {notice.code for notice in study.notices}


def test_noise_has_no_skill_although_its_frauds_stand_twice():
    study = vs.study(noise_with_copied_frauds(), "y", cv=3)
    assert study.headline.value < 2 * study.baseline
    assert {"copies-grouped", "no-skill"} <= codes(study) and "duplicate-rows" not in codes(study)


@pytest.mark.parametrize("options", [{}, {"cv": "holdout"}, {"cv": 3, "repeats": 2}, {"cv": "loo"}])
def test_no_split_parts_a_row_from_its_copy(options):
    table = noise_with_copied_frauds(300, 30)
    design, source = posed(table, **options).design, table.index.to_numpy()
    sides = [(design.train[split.train], design.train[split.validation]) for split in design.splits]
    for train, held_out in [(design.train, design.test), *sides]:
        assert not set(source[train]) & set(source[held_out])


@pytest.mark.parametrize("options", [{"classic": True}, {"cv": KFold(3), "k": 1}])
def test_classic_and_a_given_splitter_keep_their_splits_and_give_the_score_without_copies(options):
    table = noise_with_copied_frauds()
    study = vs.study(table, "y", **options)
    unique = table.assign(x0=np.arange(len(table)) ** 0.5)
    assert study.design.test.tolist() == posed(unique, **options).design.test.tolist()
    assert "duplicate-rows" in codes(study) and study.novel.estimate.value < study.headline.value / 2
    assert f"the score is {study.novel.estimate.value:.3f}" in " ".join(study.text().split())


def test_a_name_tells_rows_apart_and_a_row_counter_does_not():
    table = noise_with_copied_frauds(300, 30)
    assert posed(table.assign(name=[f"Ann {row}" for row in range(330)])).copies is None
    for numbers in (np.arange(330)[::-1] * 3, [f"T{row}" for row in range(330)]):
        assert len(set(posed(table.assign(id=numbers)).copies)) == 300
    assert len(set(posed(table.assign(id=np.arange(330))).copies)) == 300


def test_copies_are_found_beside_discrete_columns_and_missing_cells():
    table, rng = noise_with_copied_frauds(), np.random.default_rng(1)
    coarse = {"x1": (table["x1"] > 0), "x2": table["x2"].round(), "x3": table["x3"].where(table["x3"] > 0)}
    assert len(set(posed(table.assign(**coarse).iloc[rng.permutation(len(table))]).copies)) == 3000


def test_the_titanic_has_no_copies(examples):
    table = pd.read_csv(examples / "titanic.csv")
    assert vs.study(table, "Survived", classic=True, cv=3).novel is None
    assert posed(table.drop(columns=["Name", "Ticket", "Cabin"]), "Survived").copies is None


@pytest.mark.parametrize(
    ("columns", "levels", "rows"), [(1, 20, 500), (3, 4, 2000), (8, 5, 3000), (30, 2, 3000)]
)
@pytest.mark.parametrize("agreement", [0, 0.9])
def test_discrete_columns_repeat_by_chance_even_when_they_agree(columns, levels, rows, agreement):
    rng = np.random.default_rng(0)
    common, own = rng.integers(levels, size=(rows, 1)), rng.integers(levels, size=(rows, columns))
    table = pd.DataFrame(np.where(rng.random(own.shape) < agreement, common, own)).add_prefix("x")
    assert posed(table.assign(y=table["x0"] % 2)).copies is None


def test_a_common_empty_row_is_no_copy():
    table = noise_with_copied_frauds(1000, 0).assign(y=np.arange(1000) ** 0.5)
    table.iloc[:60] = 0
    assert posed(table).copies is None


def test_a_few_copies_leave_the_tests_of_the_confusion_matrix_defined():
    table = noise_with_copied_frauds(1500, 0).assign(y=lambda table: table["x0"] + table["x1"] ** 2 > 1)
    study = vs.study(pd.concat([table, table[:20]]), "y", model="bayes")
    assert study.trial.groups is not None and study.test.accuracy_p is not None


def test_a_class_that_was_oversampled_many_times():
    table = noise_with_copied_frauds(212, 0).assign(y=["fraud"] * 12 + ["ok"] * 200)
    assert len(set(posed(pd.concat([table, *[table[:12]] * 14])).copies)) == 212
