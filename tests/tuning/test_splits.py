import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import GroupKFold, KFold

from voisin import RShuffleSplit, VoisinError
from voisin.learners.units import Units
from voisin.tuning.splits import Protocol

DRAWS = json.loads((Path(__file__).parents[1] / "fixtures" / "r_sample.json").read_text())
CLASSES = np.repeat([0, 1, 2], [140, 50, 10])
seeds = st.integers(0, 2**32 - 1)


def design(units, **options):
    protocol = Protocol(**options)
    aside = protocol.set_aside(units)
    return protocol.design(units, aside, np.zeros((len(units.y), 1)))


@pytest.mark.parametrize("draw", DRAWS, ids=lambda draw: f"{draw['kind']}-{draw['seed']}-{draw['n']}")
def test_draws_equal_rs(draw):
    splitter = RShuffleSplit(2, 10, draw["seed"] - 1, draw["kind"])
    _, (train, validation) = splitter.split(np.empty((draw["n"], 0)))
    assert (train + 1).tolist() == draw["first"]
    assert validation.tolist() == sorted(set(range(draw["n"])) - set(train))


@given(seeds)
def test_folds_and_test_rows_keep_the_class_shares(seed):
    made = design(Units.of(CLASSES, numeric=False), cv=4, repeats=2, seed=seed)
    assert np.bincount(CLASSES[made.test]).tolist() == [28, 10, 2]
    assert sorted([*made.train, *made.test]) == list(range(200))
    for split in made.splits:
        assert np.bincount(CLASSES[made.train][split.validation]).tolist() == [28, 10, 2]
        assert sorted([*split.train, *split.validation]) == list(range(160))
    assert sorted(np.concatenate([split.validation for split in made.splits[:4]])) == list(range(160))
    assert made.splits[0].validation.tolist() != made.splits[4].validation.tolist()


@given(seeds)
def test_folds_spread_a_numeric_target(seed):
    y = np.random.default_rng(seed).permutation(200) ** 3.0
    for split in design(Units.of(y, numeric=True), cv=5, test_size=0, seed=seed).splits:
        assert np.count_nonzero(y[split.validation] >= 180**3) == 4


def test_holdout_sizes_are_shares_of_all_the_rows():
    made = design(Units.of(CLASSES, numeric=False), test_size=0.1, cv="holdout", validation_size=0.1)
    assert (len(made.test), len(made.splits[0].validation), len(made.splits[0].train)) == (20, 20, 160)


@given(seeds, st.sampled_from([5, "holdout", "loo", GroupKFold(3)]))
def test_no_group_is_on_both_sides(seed, cv):
    groups = np.random.default_rng(seed).integers(0, 25, 200)
    made = design(Units.of(CLASSES, False, groups), cv=cv, seed=seed)
    assert not set(groups[made.train]) & set(groups[made.test])
    for split in made.splits:
        assert len(split.validation)
        assert not set(groups[made.train][split.train]) & set(groups[made.train][split.validation])


@given(seeds)
def test_a_grouped_test_is_a_share_of_the_rows(seed):
    groups = np.maximum(np.arange(200) // 4, 29)
    made = design(Units.of(CLASSES, False, groups), seed=seed)
    assert (len(made.test), made.notices) == (40, ())
    halves = design(Units.of(CLASSES, False, np.arange(200) % 3), seed=seed)
    assert "test-resized" in [notice.code for notice in halves.notices]


@given(seeds, st.sampled_from([4, "holdout"]))
def test_training_is_always_earlier(seed, cv):
    times = np.random.default_rng(seed).integers(0, 40, 200)
    made = design(Units.of(CLASSES, False, times, ordered=True), cv=cv)
    assert times[made.train].max() < times[made.test].min()
    for split in made.splits:
        assert times[made.train][split.train].max() < times[made.train][split.validation].min()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"cv": 1}, "from 2"),
        ({"cv": "lo"}, '"loo"'),
        ({"cv": 161}, "only 160 folds"),
        ({"test_size": 1.5}, "--test-size is 1.5"),
        ({"test_size": -0.1}, "--test-size is -0.1"),
        ({"cv": "loo", "repeats": 2}, "cannot be repeated"),
        ({"cv": 5, "validation_size": 0.1}, "goes with --cv holdout"),
        ({"repeats": 10**9}, "too many splits"),
        ({"cv": [([0, 1], [199])]}, "outside 0 to 159"),
        ({"cv": [([0, 1], [1, 2])]}, "both training and validation"),
        ({"cv": KFold(500)}, "cannot split"),
    ],
)
def test_mistakes_are_named(options, words):
    with pytest.raises(VoisinError, match=words):
        design(Units.of(CLASSES, numeric=False), **options)


def test_fold_numbers_keep_groups_whole_and_periods_in_order():
    keys, rng = np.arange(200) % 40, np.random.default_rng(0)
    folds = Units.of(CLASSES, False, keys).fold_numbers(5, rng)
    assert np.bincount(folds).tolist() == [40] * 5 and (folds == folds[keys]).all()
    assert (Units.of(CLASSES, False, keys, ordered=True).fold_numbers(5, rng) == keys // 8).all()
