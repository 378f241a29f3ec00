import numpy as np
import pytest

from voisin import KNeighborsClassifier, KNeighborsRegressor
from voisin.learners.learner import Sample, Split
from voisin.learners.neighbors import dispatch


@pytest.mark.parametrize("algorithm", ["brute", "kd_tree"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "gower"])
def test_every_route_gives_a_kernel_the_types_of_its_variant(monkeypatch, algorithm, metric):
    monkeypatch.setattr(dispatch, "ALWAYS_LOOK_UP", True)
    X, y = np.random.default_rng(0).normal(size=(3_000, 2)), np.arange(3_000) % 3
    rows = np.arange(3_000, dtype=np.int32)
    for knn in (KNeighborsClassifier(np.int32(3)), KNeighborsRegressor(weights=np.ones_like)):
        knn.set_params(algorithm=algorithm, metric=metric).fit(np.asfortranarray(X), y, sample_weight=y)
        assert knn.predict(X)[0] == knn.predict(X[:1]) == knn.tally(X[0]).prediction
        assert len(knn.predict(X[::7])) == 429
        sample = Sample(X[:50], y[:50], 3 if hasattr(knn, "classes_") else 0)
        for splits in ([Split(rows[:50], rows[:9], leave_out=True)], [Split(rows[9:50], rows[:9])] * 2):
            assert knn.sweep([{}], sample, splits, False, lambda _, made: made.values.shape)[0] == (1, 9)
