"""Sparse rows, the other distances, radius votes and the imputer, against scikit-learn on every core.

    python -m benchmarks.distances [WORD]

With a word, only the lines that hold it are run.
"""

import sys
import sysconfig
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn import impute, neighbors
from sklearn.feature_extraction.text import TfidfTransformer, TfidfVectorizer

import voisin as vs
from benchmarks.harness import best_time, machine, megabytes, milliseconds, peak_memory, print_table
from benchmarks.search_tables import from_r

rng = np.random.default_rng(0)


def texts(rows, length, words=200_000):
    """TF-IDF of texts whose words follow Zipf's law."""
    chances = 1 / np.arange(1, words + 1)
    cells = np.repeat(np.arange(rows), length), rng.choice(words, rows * length, p=chances / chances.sum())
    return TfidfTransformer().fit_transform(sparse.csr_matrix((np.ones(rows * length), cells), (rows, words)))


def source_code(rows, lines):
    """TF-IDF of the words and pairs of words in passages of Python's standard library."""
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    text = [line for file in files for line in file.read_text("utf-8").splitlines() if line.strip()]
    passages = [
        " ".join(text[start : start + lines]) for start in rng.permutation(range(0, len(text), lines))
    ]
    return TfidfVectorizer(ngram_range=(1, 2)).fit_transform(passages[:rows])


def with_own_gaps(name):
    """Up to 6,000 standardised rows."""
    frame = from_r(name).sample(frac=1, random_state=0)[:6000]
    frame = frame.loc[:, frame.std() > 0]
    return np.ascontiguousarray((frame - frame.mean()) / frame.std())


def correlated(rows, columns):
    return rng.normal(size=(rows, columns)) @ rng.normal(size=(columns, columns))


def with_gaps(rows, columns, share):
    return np.where(rng.random((rows, columns)) < share, np.nan, correlated(rows, columns))


def search(X, queries, metric):
    options = {"metric_params": {"VI": np.linalg.inv(np.cov(X.T))}} if metric == "mahalanobis" else {}

    def run(module):
        model = module.NearestNeighbors(n_neighbors=10, metric=metric, n_jobs=-1, **options)
        return model.fit(X[queries:]).kneighbors(X[:queries])[0]

    return run, neighbors


def within(X, radius):
    def run(module):
        return module.RadiusNeighborsRegressor(radius, n_jobs=-1).fit(X, X[:, 0]).predict(X[:20_000])

    return run, neighbors


def filling(X):
    return lambda module: module.KNNImputer().fit_transform(X), impute


WORK = {
    "Sparse cosine, 20,000 texts of 150 words, 2,000 queries": lambda: search(
        texts(22_000, 150), 2000, "cosine"
    ),
    "Sparse cosine, 100,000 texts of 12 words, 1,000 queries": lambda: search(
        texts(101_000, 12), 1000, "cosine"
    ),
    "Sparse cosine, 5,000 passages of 20 lines of code, 1,000 queries": lambda: search(
        source_code(6000, 20), 1000, "cosine"
    ),
    "Sparse cosine, 15,000 passages of 6 lines of code, 2,000 queries": lambda: search(
        source_code(17_000, 6), 2000, "cosine"
    ),
    "Sparse cosine, 50,000 single lines of code, 1,000 queries": lambda: search(
        source_code(51_000, 1), 1000, "cosine"
    ),
    "Sparse Euclidean, 20,000 texts of 150 words, 1,000 queries": lambda: search(
        texts(21_000, 150), 1000, "euclidean"
    ),
    "Jaccard, 20,000 x 256, 500 queries": lambda: search(rng.random((20_500, 256)) < 0.15, 500, "jaccard"),
    "Haversine, 200,000 places, 20,000 queries": lambda: search(
        rng.uniform(0.7, 0.9, (220_000, 2)), 20_000, "haversine"
    ),
    "Mahalanobis, 20,000 x 10, 1,000 queries": lambda: search(correlated(21_000, 10), 1000, "mahalanobis"),
    "Radius regression, 100,000 x 3, 20,000 queries": lambda: within(rng.random((100_000, 3)), 0.04),
    "Radius regression, 20,000 x 2, 3,000 neighbours each": lambda: within(rng.random((20_000, 2)), 0.25),
    "Imputer, 2,000 x 10, 10% missing": lambda: filling(with_gaps(2000, 10, 0.1)),
    "Imputer, 10,000 x 20, 10% missing": lambda: filling(with_gaps(10_000, 20, 0.1)),
    "Imputer, 5,000 x 100, 5% missing": lambda: filling(with_gaps(5000, 100, 0.05)),
}
for table in ("GSSvocab", "gss_wages", "baseball", "wbd_example", "who", "birds"):
    WORK[f"Imputer, {table}"] = lambda table=table: filling(with_own_gaps(table))


def row(name):
    run, peer = WORK[name]()
    run(vs)
    memory = peak_memory(lambda: run(vs))
    (ours, found), (theirs, expected) = (best_time(lambda m=m: run(m), seconds=0.4) for m in (vs, peer))
    agree = np.isclose(found, expected, atol=1e-6).mean()
    return (
        name,
        milliseconds(theirs),
        milliseconds(ours),
        f"{theirs / ours:.1f}x",
        megabytes(memory),
        f"{agree:.2%}",
    )


if __name__ == "__main__":
    print(machine())
    header = ["Work", "scikit-learn, ms", "voisin, ms", "Ratio", "voisin, MB", "Equal answers"]
    print_table(header, (row(name) for name in WORK if all(word in name for word in sys.argv[1:])))
