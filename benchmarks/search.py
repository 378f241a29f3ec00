"""Neighbour search, fit and query together, against the fastest other library on each table.

python -m benchmarks.search                        the ten standard tables
python -m benchmarks.search spam letter --all      two of them, with every peer's time
python -m benchmarks.search others                 tables of other shapes
python -m benchmarks.search varied --k 1 10 100    skewed, clustered and categorical tables
python -m benchmarks.search unseen --k 1 10        tables that nothing was tuned on
python -m benchmarks.search --metric manhattan cosine
python -m benchmarks.search shuttle --algorithms   "auto" against each forced algorithm
python -m benchmarks.search noise-1100000x32 --alone
"""

import argparse
import itertools
import math
import time
import warnings
from functools import partial

import numpy as np
from scipy.spatial.distance import cdist

import voisin
from benchmarks import harness
from benchmarks.harness import megabytes, milliseconds
from benchmarks.search_peers import POWERS, estimator, peers
from benchmarks.search_tables import UNSEEN, VARIED, rows_and_queries

STANDARD = ["spam", "letter", "satellite", "dna", "shuttle", "diamonds", "flights", "fashion"]
STANDARD += ["noise-105000x32", "noise-1100000x3"]
OTHERS = ["titanic", "concrete", "credit_data", "mlc_churn", "lending_club", "noise-3000x2", "noise-300000x2"]
OTHERS += ["noise-60000x8", "noise-30000x100", "noise-9000x500"]
FOR_OTHER_METRICS = ["spam", "letter", "dna", "shuttle"]
CHECKED_QUERIES = 40
# A sample of the queries tells little of a run shorter than this, in seconds, so it is tried whole.
QUICK = 0.3


def ours(metric, k, algorithm="auto"):
    return partial(estimator, voisin.NearestNeighbors, metric, k, algorithm, jobs=None)


def timed(fit, X, queries, repeats=300, seconds=0.4):
    # The last library's idle threads spin for a while.
    time.sleep(0.15)
    best, result = harness.best_time(lambda: fit(X)(queries), repeats, seconds)
    if 0.1 < best < 2.5 * seconds:
        best = min(best, harness.best_time(lambda: fit(X)(queries), repeats=2)[0])
    return best, result


def estimated(fit, X, queries):
    """The time that all the queries would take, from a part of them."""
    some = queries[: max(len(queries) // 40, 64)]
    start = time.perf_counter()
    query = fit(X)
    fitted = time.perf_counter()
    query(some)
    return fitted - start + (time.perf_counter() - fitted) * len(queries) / len(some)


def check_exact(distances, X, queries, metric):
    """Some of voisin's answers, against SciPy's float64 distances to every row."""
    some = np.linspace(0, len(queries) - 1, CHECKED_QUERIES).astype(int)
    options = {"p": POWERS[metric]} if metric == "minkowski" else {}
    every = cdist(queries[some], X, {"manhattan": "cityblock"}.get(metric, metric), **options)
    k = distances.shape[1]
    nearest = np.sort(np.partition(every, k - 1, axis=1)[:, :k], axis=1)
    np.testing.assert_allclose(distances[some], nearest, rtol=1e-11, atol=1e-14)


def race(metric, k, X, queries, distances, quick):
    """(seconds, name, run) for each peer. One that is far behind is estimated, and has no ``run``."""
    entrants = []
    for name, dtype, fit in peers(metric, k, X):
        if quick and metric == "euclidean" and dtype == np.float64 and "pykdtree" not in name:
            continue
        data = X.astype(dtype), queries.astype(dtype)
        fit(data[0][: k + 200])(data[1][:64])
        estimate = estimated(fit, *data)
        # One stall in a short sample must not put a fast peer out of the race.
        estimate = min(estimate, estimated(fit, *data)) if estimate < 5 else estimate
        if estimate < QUICK:
            estimate = timed(fit, *data, repeats=3, seconds=0.05)[0]
        entrants.append((estimate, name, fit, dtype))
    results, best = [], math.inf
    for estimate, name, fit, dtype in sorted(entrants, key=lambda entrant: entrant[0]):
        if estimate > 3 * best:
            results.append((estimate, name, None))
            continue
        data = X.astype(dtype), queries.astype(dtype)
        seconds, theirs = timed(fit, *data)
        # The peers may use float32 and dot products, which lose the digits of short distances.
        differ = ~np.isclose(theirs.reshape(distances.shape), distances, rtol=1e-3, atol=0.03).all(axis=1)
        if differ.any():
            check_exact(distances[differ], X, queries[differ], metric)
            name += f" (wrong on {differ.sum():,} queries)"
        results.append((seconds, name, partial(lambda fit, X, queries: fit(X)(queries), fit, *data)))
        best = min(best, seconds)
    return sorted(results, key=lambda result: (result[2] is None, result[0]))


def measure(name, metric, k, options, ratios):
    """One row of the table."""
    X, queries = rows_and_queries(name, standardise=metric != "hamming")
    fit = ours(metric, k)
    check_exact(distances := fit(X)(queries), X, queries, metric)
    seconds, _ = timed(fit, X, queries)
    row = [name, metric, k, f"{len(X):,} x {X.shape[1]}, {len(queries):,}", milliseconds(seconds)]
    if options.algorithms:
        forced = [timed(ours(metric, k, algorithm), X, queries)[0] for algorithm in ("brute", "kd_tree")]
        return [*row, *map(milliseconds, forced), f"{seconds / min(forced):.2f}"]
    row.append(megabytes(harness.peak_memory(lambda: fit(X)(queries))))
    if options.alone:
        return [*row, megabytes(X.nbytes + queries.nbytes)]
    results = race(metric, k, X, queries, distances, options.quick)
    best, peer, run = results[0]
    ratios.append(best / seconds)
    row += [peer, milliseconds(best), megabytes(harness.peak_memory(run)), f"{ratios[-1]:.1f}x"]
    if options.all:
        row.append(
            "; ".join(f"{peer} {'' if run else '~'}{milliseconds(took)}" for took, peer, run in results)
        )
    return row


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "tables", nargs="*", help='names from benchmarks.datasets, "others", "varied" or "unseen"'
    )
    parser.add_argument("--metric", nargs="+", default=["euclidean"], choices=[*POWERS, "hamming", "cosine"])
    parser.add_argument("--k", type=int, nargs="+", default=[10])
    parser.add_argument(
        "--quick", action="store_true", help="leave out the peers that have never been fastest"
    )
    shown = parser.add_mutually_exclusive_group()
    shown.add_argument("--all", action="store_true", help="show every peer's time; ~ marks an estimate")
    shown.add_argument("--alone", action="store_true", help="run no peer")
    shown.add_argument("--algorithms", action="store_true", help='compare "auto" with each forced algorithm')
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    tables = options.tables or (STANDARD if options.metric == ["euclidean"] else FOR_OTHER_METRICS)
    tables = {"others": OTHERS, "varied": VARIED, "unseen": UNSEEN}.get(tables[0], tables)

    header = ["Table", "Distance", "K", "Rows x columns, queries", "voisin, ms"]
    if options.algorithms:
        header += ["brute, ms", "kd_tree, ms", "auto / best"]
    elif options.alone:
        header += ["MB", "Input, MB"]
    else:
        header += [
            "voisin, MB",
            "Fastest peer",
            "Peer, ms",
            "Peer, MB",
            "Ratio",
            *["Every peer, ms"] * options.all,
        ]
    print(harness.machine(), end="\n\n")
    ratios = []
    cases = itertools.product(options.metric, tables, options.k)
    harness.print_table(header, (measure(name, metric, k, options, ratios) for metric, name, k in cases))
    if ratios:
        print(f"\nGeometric mean: {harness.geometric_mean(ratios):.1f}x. Lowest: {min(ratios):.1f}x.")


if __name__ == "__main__":
    main()
