"""The search, written slowly and plainly."""

import numpy as np


def distances(X, queries, metric, p=2, w=None, categorical=()):
    """The matrix of queries by rows."""
    X, queries = np.asarray(X, float), np.asarray(queries, float)
    if metric == "cosine":
        return distances(_unit(X), _unit(queries), "sqeuclidean") / 2
    gaps = np.abs(queries[:, np.newaxis] - X)
    w = np.ones(X.shape[1]) if w is None else np.asarray(w, float)
    if metric == "gower":
        return _gower(X, gaps, w, list(categorical))
    if metric == "hamming":
        return (gaps > 0).mean(axis=2)
    if metric == "chebyshev":
        return gaps.max(axis=2)
    if metric == "sqeuclidean":
        return (gaps**2).sum(axis=2)
    p = {"euclidean": 2, "manhattan": 1}.get(metric, p)
    largest = gaps[..., w > 0].max(axis=2, keepdims=True)
    shares = np.where(w > 0, gaps, 0) / np.where(largest > 0, largest, 1)
    return largest[..., 0] * (w * shares**p).sum(axis=2) ** (1 / p)


def _unit(X):
    largest = np.abs(X).max(axis=1, keepdims=True)
    X = np.hstack([X / np.where(largest > 0, largest, 1), largest == 0])
    return X / np.linalg.norm(X, axis=1, keepdims=True)


def _gower(X, gaps, w, categorical):
    spans = np.fmax.reduce(X) - np.fmin.reduce(X)
    terms = gaps / np.where(spans > 0, spans, np.inf)
    terms[..., categorical] = gaps[..., categorical] > 0
    weights = ~np.isnan(gaps) * w
    total = weights.sum(axis=2)
    return np.divide(np.nansum(terms * weights, axis=2), total, out=np.ones_like(total), where=total > 0)


def neighbourhoods(matrix, k):
    """For each query, which rows are as near as the K-th."""
    return matrix <= np.sort(matrix, axis=1)[:, k - 1 : k] * (1 + 1e-9)
