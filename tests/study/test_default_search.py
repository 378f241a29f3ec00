import numpy as np
import pandas as pd
import pytest

import voisin as vs
from tests.study.tables import shop
from voisin.tuning import splits

CLASSIC = {
    "weights": "uniform",
    "metric": "euclidean",
    "scale": "range",
    "column_weights": "equal",
    "trend": 0,
}


def buried(rows=600, seed=0):
    """Two columns that matter, among ten that do not."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(rows, 12))).add_prefix("x")
    return table.assign(y=3 * (table["x0"] > 0.5) + table["x1"] + rng.normal(0, 0.3, rows))


@pytest.fixture(scope="module")
def study():
    return vs.study(buried(), "y")


def test_weak_columns_count_for_less(study):
    assert study.test.rmse < 0.6 * vs.study(buried(), "y", classic=True).test.rmse
    shares = study.column_shares
    assert min(shares["x0"], shares["x1"]) > 3 * max(shares[f"x{column}"] for column in range(2, 12))


def test_the_gains_lead_from_the_classic_recipe_to_the_choice(study):
    assert study.scores.candidates[0].params == {"n_neighbors": 1, **CLASSIC}
    assert study.gains[0].score + sum(gain.change for gain in study.gains) == pytest.approx(
        study.validation_score
    )
    assert all(gain.change <= 0 for gain in study.gains)


def test_an_unpromising_change_is_dropped_early_and_never_chosen(study):
    finished = np.isfinite(study.scores.by_split()).all(axis=1)
    assert finished[study.choice]
    assert not finished.all()


def test_one_row_is_predicted_as_in_a_batch(study):
    rows = buried(20, seed=1)
    assert [study.model.predict(rows[row : row + 1])[0] for row in range(20)] == list(
        study.model.predict(rows)
    )


@pytest.mark.parametrize(
    ("options", "searched"),
    [
        (
            {"k": 5, "metric": "manhattan", "weights": "uniform"},
            {"scale", "column_weights", "trend"},
        ),
        ({"scale": "none", "k": "1:3"}, {"n_neighbors", "weights", "metric"}),
        ({"metric": "gower", "k": 5}, {"weights"}),
        ({"cv": "loo", "k": 5}, {"weights", "metric"}),
        ({"cv": "loo", "k": 5, "scale": "standard", "test_size": 90}, {"weights", "metric"}),
        ({"classic": True}, {"n_neighbors"}),
    ],
)
def test_what_the_user_gives_is_not_searched(options, searched):
    tried = pd.DataFrame(
        [candidate.params for candidate in vs.study(shop(), "spend", **options).scores.candidates]
    )
    assert set(tried.columns[tried.nunique() > 1]) == searched


def test_k_grows_past_the_edge_of_its_grid():
    rng = np.random.default_rng(0)
    x = rng.random(2000)
    study = vs.study({"x": x, "y": x + rng.normal(0, 1, 2000)}, "y", weights="uniform", scale="range")
    assert (
        max(candidate.params["n_neighbors"] for candidate in study.scores.candidates)
        > study.best_params["n_neighbors"]
        > 45
    )


def test_the_order_of_the_columns_changes_no_prediction():
    table = shop(rows=200).drop(columns="buys")
    forced = {
        "param": {"trend": 1, "column_weights": "learned", "categories": "target"},
        "scale": "learned",
        "cv": 3,
    }
    first, second = (vs.study(one, "spend", **forced) for one in (table, table[table.columns[::-1]]))
    np.testing.assert_allclose(first.test.predicted, second.test.predicted)


def test_a_large_table_validates_on_a_sample_and_says_so(monkeypatch):
    monkeypatch.setattr(splits, "_LARGE_TABLE", 400)
    monkeypatch.setattr(splits, "_SAMPLED_ROWS", 20)
    sampled, whole = (vs.study(buried(), "y", classic=True, cv=cv) for cv in (None, 10))
    assert [(len(split.train), len(split.validation)) for split in sampled.design.splits] == [(432, 20)] * 3
    assert [notice.code for notice in sampled.notices] == ["validation-sampled"]
    assert (len(whole.design.splits), whole.notices) == (10, [])


def test_the_sampled_folds_hold_a_class_that_few_groups_have(monkeypatch):
    monkeypatch.setattr(splits, "_LARGE_TABLE", 400)
    group = np.arange(600) // 6
    study = vs.study(buried().assign(g=group, y=group < 5), "y", group="g", classic=True)
    assert [study.training.y[split.validation].any() for split in study.design.splits] == [True] * 3


class TestCoverage:
    def test_intervals_hold_the_truth_as_often_as_asked(self, study):
        rows = buried(3000, seed=2)
        low, high = study.model.predict_interval(rows, coverage=0.9).T
        assert 0.87 < np.mean((low <= rows["y"]) & (rows["y"] <= high)) < 0.94

    def test_sets_hold_the_truth_as_often_as_asked(self):
        train, rows = (table.assign(y=table["y"].round().clip(0, 3)) for table in (buried(), buried(3000, 2)))
        model = vs.study(train, "y").model
        sets = model.predict_set(rows, coverage=0.9)
        assert (
            0.87 < np.mean([truth in members for truth, members in zip(rows["y"], sets, strict=True)]) < 0.96
        )
        assert all(label in members for label, members in zip(model.predict(rows), sets, strict=True))

    @pytest.mark.parametrize(("coverage", "words"), [(90, "between 0 and 1"), (0.9999, "at most 0.997")])
    def test_an_impossible_coverage_is_refused(self, study, coverage, words):
        with pytest.raises(vs.VoisinError, match=words):
            study.model.predict_interval(buried(2), coverage)
