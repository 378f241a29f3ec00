import numpy as np
import pytest

import voisin as vs
from tests.learners.linear import contract, twin
from voisin.learners.learner import Sample

pytestmark = pytest.mark.filterwarnings("ignore::voisin.notices.VoisinWarning")

LEARNERS = [vs.LinearRegression, vs.GradientDescentRegressor, vs.LogisticRegression]
PASSES = [{"max_iter": passes} for passes in (30, 1, 2, 500)]


@pytest.mark.parametrize("kind", LEARNERS)
def test_passes_the_checks_of_scikit_learn(kind):
    contract.passes_the_checks_of_scikit_learn(kind())


@pytest.mark.parametrize(
    ("learner", "candidates"),
    [
        (vs.LinearRegression(), [{}]),
        (vs.LinearRegression(solver="descent"), PASSES),
        (vs.GradientDescentRegressor(batch_size=7), PASSES),
        (vs.GradientDescentRegressor(0.01, batch_size=1), PASSES),
        (vs.LogisticRegression(class_weight={2: 3}), [{"C": 0.1}, {"C": 10, "l1_ratio": 0.5}]),
    ],
)
def test_a_sweep_equals_separate_fits(learner, candidates):
    contract.sweeps_as_separate_fits(learner, candidates)


@pytest.mark.parametrize("kind", LEARNERS)
def test_bits_depend_on_neither_batch_nor_threads(kind):
    contract.gives_the_same_bits_for_any_batch_and_threads(kind())


def test_a_prediction_is_the_plain_sum_to_the_last_bit():
    X = np.random.default_rng(0).normal(size=(50, 40))
    fitted = vs.LinearRegression().fit(X, np.arange(50))
    assert fitted.predict(X).tolist() == [twin.score(x, fitted.coef_, fitted.intercept_) for x in X]


@pytest.mark.parametrize("learner", [*(kind() for kind in LEARNERS), vs.LinearRegression(solver="descent")])
def test_the_state_is_restored_and_checked(learner):
    contract.restores_its_state_and_no_damaged_one(learner, contract.sample_for(learner, 60))


@pytest.mark.parametrize("learner", [vs.LinearRegression(), vs.LogisticRegression(C=np.inf)])
def test_standard_errors_outlive_a_model_file(learner):
    X = np.random.default_rng(0).normal(size=(60, 2))
    contract.restores_its_state_and_no_damaged_one(learner, Sample(X, np.arange(60) % 2))
    restored = learner.with_params({}).restore(learner.state())
    np.testing.assert_allclose(restored.summary().std_errors, learner.summary().std_errors, equal_nan=False)
