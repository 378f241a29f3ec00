"""What calibration gains, and how well prediction intervals cover, on real tables.

    python -m benchmarks.uncertainty [probabilities | intervals]

Each table is shuffled. A study with the defaults gets its first two thirds, up to 3,000 rows, and the model
then meets up to 10,000 of the others.
"""

import sys
import warnings
from dataclasses import replace

import numpy as np

import voisin as vs
from benchmarks.accuracy import load
from benchmarks.harness import print_table
from voisin.metrics.outcome import Outcome
from voisin.metrics.scores import SCORES

CLASSES = ["titanic", "spam", "mlc_churn", "lending_club", "attrition", "hpc_data", "satellite", "letter"]
NUMBERS = ["diamonds", "ames", "hotel_rates", "deliveries", "concrete", "Wage"]
COVERAGE = 0.9


def studied(name, family):
    """The model, the new rows, and their targets."""
    table, target = load(name)
    table = table.sample(frac=1, random_state=0)
    size = min(3_000, 2 * len(table) // 3)
    new = table.iloc[size : size + 10_000]
    return vs.study(table.iloc[:size], target, model=family).model, new, new[target].to_numpy()


def log_losses(name, family):
    model, new, truth = studied(name, family)
    truth = np.array([model.classes.index(label) for label in truth])
    for one in (replace(model, steps=()), model):
        proba = one.predict_proba(new)[np.newaxis]
        yield SCORES["log_loss"].measure(Outcome(truth, proba.argmax(axis=2), proba, len(model.classes)))[0]


def probabilities():
    families = ["forest", "boosting", "bayes"]
    rows = (
        [name, *("{:.3f} → {:.3f}".format(*log_losses(name, family)) for family in families)]
        for name in CLASSES
    )
    print_table(["Log loss", *families], rows)


def coverage(name, family):
    model, new, truth = studied(name, family)
    predicted, (low, high) = model.predict(new), model.predict_interval(new, COVERAGE).T
    inside = (low <= truth) & (truth <= high)
    worst = min(inside[rows].mean() for rows in np.array_split(np.argsort(predicted), 5))
    # The one width that would cover these very rows as often.
    constant = 2 * np.quantile(np.abs(truth - predicted), inside.mean())
    return f"{inside.mean():.1%}, {worst:.1%}, {np.mean(high - low) / constant:.2f}"


def intervals():
    families = ["knn", "forest", "linear"]
    rows = ([name, *(coverage(name, family) for family in families)] for name in NUMBERS)
    print_table(["Covered, worst fifth, width", *families], rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore", vs.VoisinWarning)
    for part in (probabilities, intervals):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
