"""Inertia against pandas, and partitions against scikit-learn.

python -m benchmarks.partition inertia
python -m benchmarks.partition clusters [TABLE...]
python -m benchmarks.partition sizes [ROWS...]

A table is a name that benchmarks.datasets knows, or blobs-ROWSxCOLUMNS for six overlapping classes.
"""

import re
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import voisin as vs
from benchmarks import datasets
from benchmarks.harness import best_time, machine, megabytes, milliseconds, peak_memory, print_table

ROWS = 1_000_000
COUNTS = range(2, 11)
TABLES = ["blobs-1000000x10", "noise-1000000x10"]
SIZES = (100, 10_000, 1_000_000)
# What a user would write for the same table of scores: one start, where voisin makes ten.
SCRIPT = """
import sys, pandas
from sklearn import cluster, metrics

def scores(table, by):
    labels = table.pop(by) if by else None
    X = ((table - table.mean()) / table.std()).to_numpy()
    fits = (cluster.KMeans(count, random_state=0).fit_predict(X) for count in range(2, 11))
    return [
        (
            metrics.silhouette_score(X, found, sample_size=min(len(X), 5000), random_state=0),
            metrics.calinski_harabasz_score(X, found),
            table.groupby(found).mean(),
        )
        for found in ([labels] if by else fits)
    ]

if __name__ == "__main__":
    print(scores(pandas.read_csv(sys.argv[1]), sys.argv[2]))
"""


def python(*arguments):
    """A call that runs a whole process, and returns what it prints."""
    return partial(subprocess.check_output, [sys.executable, *map(str, arguments)], stderr=subprocess.DEVNULL)


def groupby_inertia(frame, labels):
    """The least that pandas needs: the total is taken as the sum of the other two, and so checks nothing."""
    groups = frame.groupby(labels, observed=True)
    sizes, centres = groups.size(), groups.mean()
    within = groups.var().sum(axis=1) @ (sizes - 1)
    return within, ((centres - sizes @ centres / len(frame)) ** 2).sum(axis=1) @ sizes


def inertia_cases():
    random = np.random.default_rng(0)
    for width, count in ((2, 3), (10, 5), (10, 1_000), (40, 5)):
        X, labels = random.standard_normal((ROWS, width)), random.integers(count, size=ROWS)
        frame = pd.DataFrame(X)
        yield f"{width} columns, {count:,} classes", X, frame, labels
        if (width, count) == (10, 5):
            words = pd.Series(np.array(["north", "south", "east", "west", "centre"])[labels])
            separate = pd.concat([frame[column].copy() for column in frame], axis=1)
            yield "The same as a frame", frame, frame, labels
            yield "The same as a frame of separate columns", separate, separate, labels
            yield "The same as a frame, with categorical labels", frame, frame, words.astype("category")
            yield "The same as a frame, with text labels", frame, frame, words
            yield "The same as an array, with labels of type U", X, frame, words.to_numpy(str)


def inertia_rows():
    for name, X, frame, labels in inertia_cases():
        vs.inertia(X, labels)
        theirs, expected = best_time(partial(groupby_inertia, frame, labels), seconds=0.3)
        ours, result = best_time(partial(vs.inertia, X, labels), seconds=0.2)
        np.testing.assert_allclose([result.within, result.between], expected, rtol=1e-9)
        yield name, milliseconds(theirs), milliseconds(ours), f"{theirs / ours:.1f}"


def load(name):
    if shape := re.fullmatch(r"blobs-(\d+)x(\d+)", name):
        random, rows, width = np.random.default_rng(0), int(shape[1]), int(shape[2])
        X = random.normal(0, 3, (6, width))[random.integers(6, size=rows)] + random.normal(size=(rows, width))
    else:
        X = datasets.load(name)[0]
    return pd.DataFrame(X).add_prefix("x")


def peer(frame):
    """The time and the inertias of scikit-learn's k-means, with its single start, on rows already scaled."""
    from sklearn.cluster import KMeans

    X = np.ascontiguousarray(((frame - frame.mean()) / frame.std()).fillna(0))
    return best_time(lambda: [KMeans(count, random_state=0).fit(X).inertia_ for count in COUNTS])


def cluster_rows(names):
    for name in names:
        frame = load(name)
        vs.partition(frame[:200], clusters=2)
        theirs, inertias = peer(frame)
        run = partial(vs.partition, frame, clusters=COUNTS)
        ours, result = best_time(run)
        tightness = np.mean([score["within"] for score in result.scores] / np.array(inertias))
        ward, _ = best_time(partial(run, method="ward"), repeats=1)
        times = map(milliseconds, (theirs, ours))
        yield (
            name,
            *times,
            f"{theirs / ours:.1f}",
            f"{tightness:.3f}",
            megabytes(peak_memory(run)),
            milliseconds(ward),
        )


def size_rows(sizes):
    import polars as pl

    script = {"__name__": "script"}
    exec(SCRIPT, script)
    for rows in sizes:
        frame = load(f"blobs-{rows}x10").round(6)
        labelled = frame.assign(group=np.array(["north", "south", "east"])[np.arange(rows) % 3])
        pair = frame, labelled["group"]
        yield _race("vs.inertia", rows, partial(vs.inertia, *pair), partial(groupby_inertia, *pair))
        for table, option, value, by in ((labelled, "by", "group", "group"), (frame, "clusters", "2:10", "")):
            ours = lambda table=table, options={option: value}: vs.partition(table, **options).to_dict()  # noqa: E731
            theirs = lambda table=table, by=by: script["scores"](table.copy(deep=False), by)  # noqa: E731
            yield _race(f"vs.partition, {option}", rows, ours, theirs)
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder, "table.csv")
                pl.from_pandas(table).write_csv(path)
                command = python("-m", "voisin", "partition", path, f"--{option}", value)
                yield _race(f"voisin partition --{option}", rows, command, python("-c", SCRIPT, path, by))


def _race(work, rows, ours, theirs):
    ours()
    own, other = (best_time(run, seconds=1)[0] for run in (ours, theirs))
    return work, f"{rows:,}", milliseconds(other), milliseconds(own), f"{other / own:.1f}"


def main(part="inertia", *names):
    print(machine())
    if part == "inertia":
        print_table(["A million rows", "pandas, ms", "voisin, ms", "Ratio"], inertia_rows())
    elif part == "clusters":
        header = [
            "Table",
            "scikit-learn, ms",
            "voisin, ms",
            "Ratio",
            "Relative inertia",
            "Added MB",
            "Ward, ms",
        ]
        print_table(header, cluster_rows(names or TABLES))
    elif part == "sizes":
        print_table(
            ["Work", "Rows", "Script, ms", "voisin, ms", "Ratio"], size_rows(map(int, names or SIZES))
        )
    else:
        raise SystemExit(__doc__)


if __name__ == "__main__":
    main(*sys.argv[1:])
