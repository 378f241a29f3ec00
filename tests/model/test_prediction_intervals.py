import numpy as np
import pytest

import voisin as vs
from voisin.learners.units import Units
from voisin.model.steps import Conformal, Intervals, Predicted
from voisin.model.widths import target_bounds

pytestmark = pytest.mark.filterwarnings("ignore::voisin.VoisinWarning")


def prices(rows, seed=0):
    """Skewed, and so much less certain when they are high."""
    rng = np.random.default_rng(seed)
    size, noise = rng.normal(size=(2, rows))
    return {"size": size, "price": 100 * np.exp(0.8 * size + 0.3 * noise)}


def inside(region, truth):
    return (region[:, 0] <= truth) & (truth <= region[:, 1])


@pytest.mark.parametrize("options", [{"k": 15}, {"model": "linear"}, {"model": "tree"}])
def test_every_fifth_of_the_predictions_is_covered_and_no_price_is_negative(options):
    model, new = vs.study(prices(2500), "price", **options).model, prices(10_000, 1)
    region = model.predict_interval(new, 0.9)
    covered = inside(region, new["price"])
    assert 0.88 < covered.mean() < 0.92 and region.min() >= 0
    assert min(covered[rows].mean() for rows in np.split(np.argsort(model.predict(new)), 5)) > 0.85
    assert 0.46 < inside(model.predict_interval(new, 0.5), new["price"]).mean() < 0.54


def test_the_width_follows_a_spread_that_tells_something():
    rng = np.random.default_rng(0)
    values, spread = rng.normal(size=6000), np.exp(rng.normal(size=6000))
    truth = values + spread * rng.normal(size=6000)
    step = Intervals.learn(truth[:1000], values[:1000], spread[:1000], -np.inf, np.inf)
    covered = inside(step.apply(Predicted(values, None, spread=spread), 0.9).region, truth)
    assert all(0.86 < covered[rows].mean() < 0.94 for rows in np.split(np.argsort(spread), 3))


@pytest.mark.parametrize("rows", [10, 30, 100])
def test_few_validation_rows_still_cover(rows):
    rng, shares = np.random.default_rng(0), []
    for _ in range(100):
        values, errors = rng.normal(size=(2, rows + 200))
        step = Intervals.learn((values + errors)[:rows], values[:rows], None, -np.inf, np.inf)
        shares.append(inside(step.apply(Predicted(values, None), 0.9).region, values + errors)[rows:].mean())
    assert 0.88 < np.mean(shares) < 0.95


@pytest.mark.parametrize(
    ("make", "bounds"),
    [
        (lambda x: x, (-np.inf, np.inf)),
        (np.exp, (0, np.inf)),
        (lambda x: -np.exp(x), (-np.inf, 0)),
        (lambda x: (3 + x).round().clip(1, 5), (1, 5)),
        (lambda x: 1 / (1 + np.exp(-2 * x)), (0, 1)),
        (lambda x: 100 / (1 + np.exp(-2 * x)), (0, 100)),
        # These climb, so their highest value is only the latest.
        (lambda x: np.arange(len(x)) // 20, (0, np.inf)),
        (lambda x: np.linspace(20, 99, len(x)), (0, np.inf)),
    ],
)
def test_the_bounds_are_those_that_the_target_shows(make, bounds):
    y = make(np.random.default_rng(0).normal(size=400)).astype(float)
    assert target_bounds(Units.of(y, numeric=True)) == bounds


def test_a_price_that_falls_with_time_stays_above_0():
    day = np.arange(400)
    assert target_bounds(Units.of(np.exp(-day / 100), True, day, ordered=True))[0] == 0


@pytest.mark.parametrize("slope", [1, -1])
@pytest.mark.parametrize(("family", "widest"), [("linear", 20), ("knn", 600), ("tree", 600)])
def test_a_trend_in_time_may_pass_every_training_value(family, widest, slope):
    day = np.arange(1500.0)
    level = 1250 + slope * day + np.random.default_rng(0).normal(0, 5, 1500)
    table = {"day": day, "level": level}
    model = vs.study(table, "level", model=family, time="day", columns="day").model
    region = model.predict_interval(table)[1200:]
    assert inside(region, level[1200:]).mean() > 0.85 and np.ptp(region, axis=1).mean() < widest


def test_a_trend_that_the_default_model_follows_hardly_widens_its_intervals():
    day = np.arange(1500.0)
    table = {"day": day, "level": day + np.random.default_rng(0).normal(1250, 5, 1500)}
    region = vs.study(table, "level", time="day", columns="day").model.predict_interval(table)[1200:]
    assert np.ptp(region, axis=1).mean() < 40


def test_a_refit_drops_a_bound_that_the_test_rows_pass():
    x = np.random.default_rng(0).normal(size=400) + np.repeat([0, 4], 200)
    first, later = {"x": x[:200], "y": (3 + x[:200]).round().clip(1, 5)}, {"x": x[200:], "y": 3 + x[200:]}
    model = vs.study(first, "y", model="linear", test=later, refit=True).model
    assert inside(model.predict_interval(later), later["y"]).mean() > 0.85


@pytest.mark.parametrize(("coverage", "words"), [(90, "between 0 and 1"), (0.9999, "at most 0.987")])
def test_an_impossible_coverage_is_refused(coverage, words):
    with pytest.raises(vs.VoisinError, match=words):
        vs.study(prices(100), "price", k=5).model.predict_interval(prices(2), coverage)


def test_few_groups_widen_a_margin_more_than_many_rows():
    conformal = Conformal(np.arange(1.0, 1000))
    margins = [conformal.cautious(independent).margin(0.9) for independent in (10**6, 999, 25)]
    assert margins == [900, 909, 959]


def test_coverage_is_a_share_of_the_weight():
    rng = np.random.default_rng(0)
    weights = np.where(np.arange(4000) % 5, 1.0, 20.0)
    truth, values = rng.normal(size=4000) * np.sqrt(weights), np.zeros(4000)
    step = Intervals.learn(truth[:2000], values[:2000], None, -np.inf, np.inf, weights[:2000])
    covered = inside(step.apply(Predicted(values, None), 0.9).region, truth)
    assert 0.87 < np.average(covered[2000:], weights=weights[2000:]) < 0.93
    assert step.conformal.cautious(2000, weights).margin(0.9) > step.conformal.cautious(2000).margin(0.9)
