import numpy as np
import pytest

from voisin.learners import challengers
from voisin.learners.learner import Sample


@pytest.mark.parametrize("n_classes", [0, 2, 3, 5])
def test_the_margins_are_those_of_scikit_learn(n_classes, monkeypatch):
    monkeypatch.setattr(challengers, "_KERNEL_CELLS", 0)
    X = np.random.default_rng(0).normal(size=(90, 3))
    y = X[:, 0].argsort().argsort() % n_classes if n_classes else X[:, 0] * X[:, 1]
    kind = challengers.SupportVectorClassifier if n_classes else challengers.SupportVectorRegressor
    fitted = kind().with_params({"gamma": 0.7}).fit_sample(Sample(X[:60] + 1e3, y[:60], n_classes))
    theirs = fitted.estimator.decision_function if n_classes else fitted.estimator.predict
    np.testing.assert_allclose(fitted._margins(X + 1e3), theirs(X + 1e3), atol=1e-9)


def test_a_constant_target_needs_no_support_vector():
    X = np.arange(20.0)[:, np.newaxis]
    assert set(challengers.SupportVectorRegressor().fit_sample(Sample(X, np.full(20, 3.0))).predict(X)) == {3}
