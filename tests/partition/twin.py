"""Slow, plain versions of the clustering kernels."""

from fractions import Fraction

import numpy as np


def exact_inertia(X, labels, weights):
    """Total, within and between, in rational arithmetic."""

    def centre(rows):
        size = sum(weight for weight, _ in rows)
        return [sum(weight * row[j] for weight, row in rows) / size for j in range(X.shape[1])]

    def spread(rows, point):
        return sum(
            weight * sum((a - b) ** 2 for a, b in zip(row, point, strict=True)) for weight, row in rows
        )

    classes = {}
    for row, label, weight in zip(X.tolist(), labels, weights, strict=True):
        if weight:
            classes.setdefault(label, []).append((Fraction(weight), [Fraction(cell) for cell in row]))
    everyone = [row for rows in classes.values() for row in rows]
    centres = [(sum(weight for weight, _ in rows), centre(rows)) for rows in classes.values()]
    within = sum(spread(rows, centre(rows)) for rows in classes.values())
    return float(spread(everyone, centre(everyone))), float(within), float(spread(centres, centre(everyone)))


def lloyd(X, centres, passes):
    centres = centres.copy()
    for _ in range(passes):
        labels = ((X[:, None] - centres) ** 2).sum(axis=2).argmin(axis=1)
        for label in set(labels):
            centres[label] = X[labels == label].mean(axis=0)
    return labels


def silhouettes(X, labels):
    widths = []
    for row, own in zip(X, labels, strict=True):
        distances = np.sqrt(((X - row) ** 2).sum(axis=1))
        mates = (labels == own).sum() - 1
        a = distances[labels == own].sum() / max(mates, 1)
        b = min(distances[labels == other].mean() for other in set(labels) - {own})
        widths.append((b - a) / max(a, b) if mates and max(a, b) else 0.0)
    return np.array(widths)
