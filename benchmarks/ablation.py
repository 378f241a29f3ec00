"""What each part of the default search is worth, on the tables that played no part in its design.

    python -m benchmarks.ablation

Each figure is the nested error with one part turned off, over that of the whole search.
"""

import warnings

import voisin as vs
from benchmarks.accuracy import UNSEEN, nested_losses, study_predictions
from benchmarks.harness import geometric_mean, print_table

WITHOUT = {
    "Column weights": {"param": {"column_weights": "equal"}},
    "Manhattan": {"metric": "euclidean"},
    "Target coding": {"param": {"categories": "one-hot"}},
    "Trend": {"param": {"trend": 0}},
}
MOST_ROWS = 3_000


def ratios(name):
    methods = [(study_predictions, options) for options in ({}, *WITHOUT.values())]
    _, losses, numeric = nested_losses(name, methods, MOST_ROWS)
    errors = losses.mean(axis=1) ** (0.5 if numeric else 1)
    return errors[1:] / errors[0]


if __name__ == "__main__":
    warnings.simplefilter("ignore", vs.VoisinWarning)
    columns = zip(WITHOUT, zip(*map(ratios, UNSEEN), strict=True), strict=True)
    print_table(
        ["Without", "Geometric mean", "Lowest", "Highest"],
        (
            [name, *(f"{figure:.3f}" for figure in (geometric_mean(own), min(own), max(own)))]
            for name, own in columns
        ),
    )
