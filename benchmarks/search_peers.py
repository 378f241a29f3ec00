"""The other libraries' neighbour searches, each set up as well as it can be.

A peer is a function ``fit(X)`` that returns ``query(queries) -> distances``. Inputs are converted to the
peer's number type before the clock starts.
"""

import importlib.util
from functools import partial

import numpy as np
from scipy.spatial import cKDTree
from sklearn.neighbors import NearestNeighbors

from voisin import parallel

POWERS = {"euclidean": 2, "manhattan": 1, "chebyshev": np.inf, "minkowski": 3}
# No tree has won on a wider table, and building one there takes seconds.
WIDEST_FOR_TREES = 127
THREADS = parallel.threads()


def peers(metric, k, X):
    """(name, number type, fit) for each installed peer that offers this distance."""
    found = [("scikit-learn", np.float64, partial(estimator, NearestNeighbors, metric, k, "auto"))]
    if metric == "cosine":
        # On rows of unit length, any Euclidean search serves.
        others = peers("euclidean", k, X)[1:]
        return found + [(name, dtype, partial(_on_unit_rows, fit)) for name, dtype, fit in others]
    trees = X.shape[1] <= WIDEST_FOR_TREES
    if metric in POWERS and _installed("sklearnex"):
        from sklearnex.neighbors import NearestNeighbors as Intelex

        for algorithm in ["brute", "kd_tree"] if trees and metric == "euclidean" else ["brute"]:
            for dtype in (np.float32, np.float64):
                fit = partial(estimator, Intelex, metric, k, algorithm)
                found.append((f"intelex {algorithm} {np.dtype(dtype)}", dtype, fit))
    if metric in POWERS and _installed("faiss"):
        found.append(("faiss flat", np.float32, partial(_faiss, metric, k)))
    if metric == "hamming" and _installed("faiss") and np.isin(X, (0, 1)).all():
        found.append(("faiss binary", bool, partial(_faiss_binary, k)))
    if metric in POWERS and trees:
        found.append(("cKDTree", np.float64, partial(_scipy, metric, k, True)))
        found.append(("cKDTree sliding", np.float64, partial(_scipy, metric, k, False)))
    if metric == "euclidean" and trees and _installed("pykdtree"):
        found += [
            (f"pykdtree {np.dtype(dtype)}", dtype, partial(_pykdtree, k))
            for dtype in (np.float32, np.float64)
        ]
    return found


def estimator(kind, metric, k, algorithm, X, jobs=THREADS):
    """Any class with scikit-learn's interface. voisin uses every core without being told."""
    settings = {"n_neighbors": k, "metric": metric, "p": POWERS["minkowski"] if metric == "minkowski" else 2}
    fitted = kind(algorithm=algorithm, n_jobs=jobs, **settings).fit(X)
    return lambda queries: fitted.kneighbors(queries)[0]


def _installed(module):
    return importlib.util.find_spec(module) is not None


def _on_unit_rows(fit, X):
    def unit(rows):
        return rows / np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, np.newaxis]

    query = fit(unit(X))
    return lambda queries: query(unit(queries)) ** 2 / 2


def _faiss(metric, k, X):
    import faiss

    kinds = {"euclidean": faiss.METRIC_L2, "manhattan": faiss.METRIC_L1, "chebyshev": faiss.METRIC_Linf}
    index = faiss.IndexFlat(X.shape[1], kinds.get(metric, faiss.METRIC_Lp))
    index.metric_arg = POWERS["minkowski"]
    index.add(X)
    root = 1 if metric == "chebyshev" else 1 / POWERS[metric]
    return lambda queries: np.maximum(index.search(queries, k)[0], 0) ** root


def _faiss_binary(k, X):
    import faiss

    packed = np.packbits(X, axis=1)
    index = faiss.IndexBinaryFlat(8 * packed.shape[1])
    index.add(packed)
    return lambda queries: index.search(np.packbits(queries, axis=1), k)[0] / X.shape[1]


def _scipy(metric, k, balanced, X):
    tree = cKDTree(X, balanced_tree=balanced, compact_nodes=balanced)
    return lambda queries: tree.query(queries, k, p=POWERS[metric], workers=THREADS)[0]


def _pykdtree(k, X):
    from pykdtree.kdtree import KDTree

    tree = KDTree(X)
    return lambda queries: tree.query(queries, k)[0]
