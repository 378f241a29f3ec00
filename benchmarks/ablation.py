"""What each part of the default search is worth, on the tables that it was not developed on.

    python -m benchmarks.ablation

Each figure is the nested error with one change, over that of the whole search.
"""

import warnings

import voisin as vs
from benchmarks.accuracy import UNSEEN, nested_losses, study_predictions
from benchmarks.harness import geometric_mean, print_table

CHANGES = {
    "No column weights": {"param": {"column_weights": "equal"}},
    "No Manhattan": {"metric": "euclidean"},
    "No trend": {"param": {"trend": 0}},
    "Target coding added": {"param": {"categories": "target"}},
}
MOST_ROWS = 3_000


def ratios(name):
    methods = [(study_predictions, options) for options in ({}, *CHANGES.values())]
    _, losses, numeric = nested_losses(name, methods, MOST_ROWS)
    errors = losses.mean(axis=1) ** (0.5 if numeric else 1)
    return errors[1:] / errors[0]


if __name__ == "__main__":
    warnings.simplefilter("ignore", vs.VoisinWarning)
    columns = zip(CHANGES, zip(*map(ratios, UNSEEN), strict=True), strict=True)
    print_table(
        ["Change", "Geometric mean", "Lowest", "Highest"],
        (
            [name, *(f"{figure:.3f}" for figure in (geometric_mean(own), min(own), max(own)))]
            for name, own in columns
        ),
    )
