"""KNN's rules in plain Python, row by row, sharing no code with the kernels."""

import math

TOLERANCE = 1e-9


def ballots(X, query, k, weights="uniform", ties="share", row_weights=None):
    """(row, distance, vote) for each row that votes."""
    row_weights = [1.0] * len(X) if row_weights is None else list(row_weights)
    near = sorted((math.dist(X[row], query), row) for row in range(len(X)) if row_weights[row] > 0)
    places = {row: max(1.0, row_weights[row]) for _, row in near}
    filled = 0
    for distance, row in near:
        filled += places[row]
        if filled >= k - 1e-11:
            kth = distance
            break
    nearer = [(distance, row) for distance, row in near if distance < kth * (1 - TOLERANCE)]
    tied = [(distance, row) for distance, row in near if abs(distance - kth) <= kth * TOLERANCE]
    left = k - sum(places[row] for _, row in nearer)
    share = left / sum(places[row] for _, row in tied) if ties == "share" else 1

    def by_distance(distance):
        if weights == "uniform":
            return 1
        if near[0][0] == 0:
            return float(distance == 0)
        return 1 / distance if weights == "distance" else 1 / distance**2

    return [
        (row, distance, part * row_weights[row] * by_distance(distance))
        for part, group in ((1, nearer), (share, tied))
        for distance, row in group
    ]


def classify(X, y, query, k, tied_vote="nearest", class_weight=None, **options):
    """The winner, and each class's share."""
    cast = ballots(X, query, k, **options)
    votes = dict.fromkeys(sorted(set(y)), 0.0)
    for row, _, vote in cast:
        votes[y[row]] += vote * (class_weight or {}).get(y[row], 1)
    shares = [vote / sum(votes.values()) for vote in votes.values()]
    leaders = [label for label in votes if votes[label] >= max(votes.values()) * (1 - TOLERANCE)]
    if tied_vote in leaders:
        return tied_vote, shares
    nearest = {label: min(distance for row, distance, _ in cast if y[row] == label) for label in leaders}
    leaders = [label for label in leaders if nearest[label] <= min(nearest.values()) * (1 + TOLERANCE)]
    row_weights = options.get("row_weights")
    row_weights = [1] * len(y) if row_weights is None else row_weights
    sizes = {
        label: sum(w for w, own in zip(row_weights, y, strict=True) if own == label) for label in leaders
    }
    return min(label for label in leaders if sizes[label] == max(sizes.values())), shares


def regress(X, y, query, k, aggregate="mean", **options):
    cast = sorted((y[row], vote) for row, _, vote in ballots(X, query, k, **options) if vote > 0)
    total = sum(vote for _, vote in cast)
    if aggregate == "mean":
        return sum(value * vote for value, vote in cast) / total
    below = 0
    for position, (value, vote) in enumerate(cast):
        below += vote
        if math.isclose(below, total / 2, rel_tol=TOLERANCE):
            return (value + cast[position + 1][0]) / 2
        if below > total / 2:
            return value
    raise AssertionError("the votes never reached one half")
