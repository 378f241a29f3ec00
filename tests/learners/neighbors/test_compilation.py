"""Numba compiles a kernel again for each new type of argument, which a user waits for."""

import numpy as np
import pytest

from voisin import KNeighborsClassifier, KNeighborsRegressor
from voisin.learners.learner import Sample, Split
from voisin.learners.neighbors.kernels import exact, kd_tree, scan, votes

# Each kernel, and the positions of the arguments whose type is meant to vary.
VARYING = {
    exact._measure: {0, 2, 4},
    exact._select: set(),
    exact.list_rows: set(),
    scan._scan: {0, 1, 2},
    kd_tree._walk: {0, 2, 3, 4},
    votes.vote: {6, 7},
}


@pytest.mark.parametrize("algorithm", ["brute", "kd_tree"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "gower"])
def test_every_route_gives_a_kernel_the_same_types(algorithm, metric):
    X, y = np.random.default_rng(0).normal(size=(3_000, 2)), np.arange(3_000) % 3
    rows = np.arange(3_000, dtype=np.int32)
    for knn in (KNeighborsClassifier(np.int32(3)), KNeighborsRegressor(weights=np.ones_like)):
        knn.set_params(algorithm=algorithm, metric=metric).fit(np.asfortranarray(X), y, sample_weight=y)
        assert knn.predict(X)[0] == knn.predict(X[:1]) == knn.tally(X[0]).prediction
        assert len(knn.predict(X[::7])) == len(knn.kneighbors(X[::7])[0]) == 429
        sample = Sample(X[:50], y[:50], 3 if hasattr(knn, "classes_") else 0)
        for splits in ([Split(rows[:50], rows[:9], leave_out=True)], [Split(rows[9:50], rows[:9])] * 2):
            assert knn.sweep([{}], sample, splits, False, lambda _, made: made.values.shape)[0] == (1, 9)
    for kernel, varying in VARYING.items():
        for position, types in enumerate(zip(*kernel.signatures, strict=True)):
            assert position in varying or len(set(types)) == 1, (kernel, position)
