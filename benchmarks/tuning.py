"""Choosing K: python -m benchmarks.tuning [titanic letter spam process]

GridSearchCV gets the better of one job and all cores. No search refits, but vs.study always does.
"""

import subprocess
import sys

import numpy as np
import pandas as pd
from sklearn import neighbors
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MinMaxScaler

import voisin as vs
from benchmarks import datasets
from benchmarks.harness import best_time, machine, milliseconds, print_table

FOLDS = StratifiedKFold(10, shuffle=True, random_state=0)


def titanic():
    table = pd.read_csv(datasets.path("titanic"))
    table = table.assign(female=table["Sex"] == "female", family=table["SibSp"] + table["Parch"] > 0)
    return (
        table[["Pclass", "female", "family", "Age", "Fare"]].astype(float),
        table["Survived"],
        FOLDS,
        25,
        True,
    )


def letter():
    table = pd.read_csv(datasets.path("letter"))
    return table.drop(columns="lettr"), table["lettr"].astype("category").cat.codes, FOLDS, 25, True


def spam():
    table = pd.read_csv(datasets.path("spam"))
    return table.drop(columns="spam"), table["spam"], vs.RShuffleSplit(100, 3067, 1025, "Rounding"), 10, False


def compare(name, load):
    frame, target, cv, most, prepared = load()
    X, y, ks = frame.to_numpy(float), target.to_numpy(), list(range(1, most + 1))
    table = frame.assign(target=target)

    def search(kind, knn, jobs=None):
        steps = [("fill", SimpleImputer(strategy="median")), ("scale", MinMaxScaler())] if prepared else []
        grid = kind(
            Pipeline([*steps, ("knn", knn())]), {"knn__n_neighbors": ks}, cv=cv, refit=False, n_jobs=jobs
        )
        return grid.fit(X, y).cv_results_["mean_test_score"]

    def sweep():
        return search(vs.SweepSearchCV, vs.KNeighborsClassifier)

    def study():
        options = {"cv": cv, "test_size": 0, "k": ks, "scale": "range" if prepared else "none"}
        # As the estimator does. The classic study would give tied votes to the positive class.
        options["param"] = "tied_vote=nearest"
        return vs.study(table, "target", task="classification", classic=True, **options).scores.mean()

    sweep(), study()
    (swept, ours), (studied, same) = best_time(sweep), best_time(study)
    timed = [
        best_time(lambda jobs=jobs: search(GridSearchCV, neighbors.KNeighborsClassifier, jobs), 3, 4)
        for jobs in (None, -1)
    ]
    peer, theirs = min(timed, key=lambda pair: pair[0])
    np.testing.assert_allclose(ours, same)
    # The two libraries settle ties differently, so their accuracies are close but not equal.
    gap = np.abs(ours - theirs).max()
    assert gap < 0.03
    times = [milliseconds(seconds) for seconds in (peer, studied, swept)]
    return [name, *times, f"{peer / studied:.0f}x", f"{peer / swept:.0f}x", f"{gap:.3f}"]


def process():
    root = datasets.path("titanic").parents[1]
    ours = ["-m", "voisin", "study", "examples/titanic.csv", "--target", "Survived"]
    commands = {
        "scikit-learn script": ["benchmarks/titanic_with_scikit_learn.py"],
        "voisin study --classic": [*ours, "--classic"],
        "voisin study": ours,
    }
    seconds = {
        name: best_time(
            lambda command=command: subprocess.run(
                [sys.executable, *command], cwd=root, capture_output=True, check=True
            ),
            4,
            30,
        )[0]
        for name, command in commands.items()
    }
    peer = seconds["scikit-learn script"]
    rows = [[name, milliseconds(time), f"{peer / time:.1f}x"] for name, time in seconds.items()]
    print_table(["Titanic, whole process", "ms", "Ratio"], rows)


if __name__ == "__main__":
    loaders = {"titanic": titanic, "letter": letter, "spam": spam}
    names = sys.argv[1:] or [*loaders, "process"]
    print(machine())
    header = [
        "Table",
        "GridSearchCV, ms",
        "vs.study, ms",
        "SweepSearchCV, ms",
        "Study ratio",
        "Sweep ratio",
        "Largest gap",
    ]
    if tables := [name for name in names if name in loaders]:
        print_table(header, (compare(name, loaders[name]) for name in tables))
    if "process" in names:
        process()
