import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import root_mean_squared_log_error

import voisin as vs
from voisin.document.blocks import Grid
from voisin.learners.target_scale import TargetScale
from voisin.model.file import model_state, restore_model


def prices(seed=0, rows=600, noise=0.4):
    """Columns multiply the price, and so does the noise."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.uniform(-1, 1, (rows, 4)), columns=list("abcd"))
    return table.assign(price=1000 * np.exp(table.sum(axis=1) * 0.7 + rng.normal(0, noise, rows)))


@pytest.fixture(scope="module")
def default():
    return vs.study(prices(noise=0.1), "price")


def test_validation_chooses_a_scale_for_a_skewed_target(default):
    new = prices(1, 2000, noise=0.1)
    plain = vs.study(prices(noise=0.1), "price", target_scale="none").model
    assert default.model.target_scale is not None
    assert plain.target_scale is None
    ours, theirs = (np.std(model.predict(new) - new.price) for model in (default.model, plain))
    assert ours < theirs
    low, high = default.model.predict_interval(new).T
    assert 0.85 < np.mean((low <= new.price) & (new.price <= high)) < 0.96


@pytest.mark.parametrize(
    ("change", "options"),
    [
        (np.log, {"model": "tree"}),
        (lambda price: price - 2000, {"model": "tree"}),
        (np.abs, {"classic": True, "model": "tree"}),
        (np.abs, {"k": 5, "score": "rmsle"}),
        (np.abs, {"model": "linear", "score": "rmsle"}),
    ],
)
def test_other_targets_and_the_textbook_models_keep_their_scale(change, options):
    table = prices(noise=0.1)
    assert vs.study(table.assign(price=change(table.price)), "price", **options).model.target_scale is None


@pytest.mark.parametrize("cv", [3, "none"])
@pytest.mark.parametrize("kind", ["sqrt", "log"])
def test_the_way_back_gives_a_mean_for_the_rmse_and_a_median_for_the_mae(kind, cv):
    table, new = prices(rows=4000, noise=0.8), prices(1, 20_000, noise=0.8)
    mean, median = (
        vs.study(table, "price", model="linear", target_scale=kind, score=score, cv=cv).model.predict(new)
        for score in ("rmse", "mae")
    )
    assert mean.mean() == pytest.approx(new.price.mean(), rel=0.06)
    assert median.mean() < 0.9 * mean.mean()
    if kind == "log":
        assert np.mean(median < new.price) == pytest.approx(0.5, abs=0.02)


def test_the_rmsle_is_that_of_scikit_learn_and_learns_logarithms():
    table, new = prices(), prices(1)
    table.loc[:20, "price"] = 0
    study = vs.study(table, "price", model="tree", score="rmsle", test=new)
    assert study.model.target_scale == TargetScale("log1p")
    assert study.headline.value == pytest.approx(
        root_mean_squared_log_error(new.price, study.model.predict(new))
    )
    constant = np.full(len(new), np.expm1(np.log1p(table.price).mean()))
    assert study.baseline == pytest.approx(root_mean_squared_log_error(new.price, constant))
    assert study.headline.interval[0] < study.headline.value < study.headline.interval[1]
    assert study.validation_score < 3


def test_a_scale_survives_the_file_and_a_false_one_is_refused(default, tmp_path):
    vs.save(default, tmp_path / "m.voisin")
    np.testing.assert_array_equal(
        vs.load(tmp_path / "m.voisin").predict(prices(1)), default.model.predict(prices(1))
    )
    for state in ({"kind": "cube", "factor": 1.0}, {"kind": "log", "factor": -1.0}):
        with pytest.raises(ValueError, match="scale"):
            restore_model(model_state(default.model) | {"target_scale": state})


@pytest.mark.parametrize("kind", ["sqrt", "log", "log1p"])
def test_the_way_back_is_never_negative_or_infinite(kind):
    back = TargetScale(kind, 1.2)(np.array([-1e300, -3.0, 0.0, 2.0, 1e300]))
    assert np.isfinite(back).all()
    assert (np.diff(back, prepend=0) >= 0).all()


@pytest.mark.parametrize("family", ["knn", "boosting"])
def test_an_explanation_opens_with_reasons_that_add_up_in_the_targets_units(family):
    table = prices(rows=150)
    study = vs.study(table, "price", model=family, target_scale="log", cv="none")
    explanation = vs.explain(study, table, 3)
    _, first, *_, last = (block for block in explanation.document().blocks if getattr(block, "blocks", True))
    grid = next(block for block in first.blocks if isinstance(block, Grid))
    *parts, total = (row[-1].value for row in grid.rows)
    assert grid.header[-1] == "price"
    assert sum(parts) == pytest.approx(total) == study.model.predict(table)[3]
    assert str(last.title) == "The row"
    assert "price = exp(" in str(explanation)


@pytest.mark.parametrize("family", ["knn", "linear"])
def test_test_rows_may_hold_what_the_scale_cannot_take(family, tmp_path):
    new = prices(1, 50)
    new.loc[0, "price"] = 0
    options = {"model": family, "target_scale": "log", "test": new, "report": tmp_path / "r.md"}
    kinds = [
        vs.study(prices(rows=100), "price", refit=refit, **options).model.target_scale.kind
        for refit in (0, 1)
    ]
    assert kinds == ["log", "log1p"]


def test_the_factor_corrects_the_spread_of_errors_and_not_an_error_that_they_share():
    rng = np.random.default_rng(0)
    values = rng.normal(5, 1, 20_000)
    truth = np.exp(values + rng.normal(-0.3, 0.5, len(values)))
    assert TargetScale("log").unbiased(truth, values, None).factor == pytest.approx(
        np.exp(0.5**2 / 2), rel=0.02
    )
