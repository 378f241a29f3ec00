"""When a threshold decides, every explanation, sentence and chart names the class that predict gives."""

import functools
from dataclasses import replace

import numpy as np
import pytest

import voisin as vs
from voisin.document.blocks import Grid, Paragraph, Section
from voisin.document.charts import Chart, Labels, Panels, Tiles
from voisin.learners.decision import threshold_outcome, threshold_rule
from voisin.learners.learner import Evidence
from voisin.locale import render
from voisin.model.steps import DecisionThreshold
from voisin.recipe.legend import Legend

FAMILIES = ["knn", "tree", "forest", "boosting", "logistic", "bayes"]
THRESHOLD = 0.15
SETTINGS = {"knn": {"k": 25}, "tree": {"param": "max_depth=2"}, "forest": {"param": "min_samples_leaf=10"}}


def loans():
    random = np.random.default_rng(0)
    debt, age = random.normal(size=(2, 400))
    late = random.random(400) < 1 / (1 + np.exp(2 - 1.2 * debt))
    return {"debt": debt, "age": age, "status": np.where(late, "bad", "good")}


@functools.cache
def studied(family):
    options = {"classic": True, "cv": 2, "positive": "bad", "threshold": THRESHOLD}
    return vs.study(loans(), target="status", model=family, **options, **SETTINGS.get(family, {}))


def blocks_of(holder, kind):
    found = []
    for block in holder.charts if isinstance(holder, Panels) else holder.blocks:
        found += blocks_of(block, kind) if isinstance(block, Section | Panels) else []
        found += [block] * isinstance(block, kind)
    return found


def prose(document):
    return " ".join(render(paragraph.text) for paragraph in blocks_of(document, Paragraph))


def turned(family):
    """The explanation of a row that is "bad" by the threshold, and "good" by the majority."""
    model = studied(family).model
    bad = model.predict_proba(loans())[:, 0]
    explanation = vs.explain(model, loans(), int(np.flatnonzero((bad > THRESHOLD) & (bad < 0.45))[0]))
    assert explanation.prediction == "bad"
    return explanation


def section(family, threshold=THRESHOLD):
    study = studied(family)
    steps = () if threshold is None else (DecisionThreshold(threshold, study.model.legend.positive),)
    model = replace(study.model, steps=steps)
    return model.learner.describe(Evidence(model.legend, study.training))


@pytest.mark.parametrize("family", FAMILIES)
def test_the_working_ends_on_the_class_that_is_predicted(family):
    text = prose(turned(family).document())
    assert text.count('so the prediction is "bad"') == 2
    assert not any(words in text for words in ("wins", "predicts good", "voting for good"))


@pytest.mark.parametrize("family", ["knn", "tree", "forest", "bayes"])
def test_the_marked_cells_are_those_of_the_class_that_is_predicted(family):
    marked = [
        " ".join(map(render, [grid.header[column], *grid.rows[row]]))
        for grid in blocks_of(turned(family).working, Grid)
        for row, column in grid.marked
    ]
    assert any("bad" in line for line in marked)
    assert not any("good" in line for line in marked)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_report_states_the_rule_only_when_a_threshold_decides(family):
    measure = "share of the vote" if family == "knn" else "probability"
    assert f'predicts "bad" when its {measure} is 15.0% or more' in prose(section(family))
    assert "most votes" not in prose(section(family))
    assert "threshold" not in prose(section(family, None))


def test_the_regions_follow_the_threshold():
    def areas(threshold):
        chart = blocks_of(section("knn", threshold), Chart)[1]
        tiles = next(layer for layer in chart.layers if isinstance(layer, Tiles))
        return np.mean(np.asarray(tiles.values) == list(chart.groups).index("bad"))

    assert areas(0.0) == 1 > areas(THRESHOLD) > areas(None) + 0.1


def test_each_box_of_the_drawn_tree_follows_the_threshold():
    chart = blocks_of(section("tree"), Chart)[0]
    boxes = next(layer for layer in chart.layers if isinstance(layer, Labels))
    shares = studied("tree").model.learner.tree_.value[:, 0, 0]
    assert np.sum(shares >= THRESHOLD) > np.sum(shares >= 0.5)
    assert [chart.groups[group] for group in boxes.group].count("bad") == np.sum(shares >= THRESHOLD)


def test_the_out_of_bag_error_follows_the_threshold():
    good = np.mean(studied("forest").training.y == 1)
    assert f"{good:.1%} of the" in prose(section("forest", 0.0))


def test_a_share_just_under_the_threshold_does_not_read_as_equal():
    legend = Legend((), "y", ("no", "yes"), 1, 0.1234)
    (outcome,) = threshold_outcome(np.array([0.8769, 0.1231]), legend)
    assert 'of 12.34%, and has 12.31%, so the prediction is "no"' in render(outcome.text)


def test_a_threshold_that_nothing_reaches_is_said_plainly():
    (rule,) = threshold_rule(Legend((), "y", ("no", "yes"), 1, np.nextafter(1, 2)))
    assert 'predicts "no" for every row' in render(rule.text)
