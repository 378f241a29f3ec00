"""voisin similar beside scikit-learn, and the check for odd combinations. Not for Windows.

python -m benchmarks.similar match [ROWS] [--text] [--alone]    # --alone leaves scikit-learn out
python -m benchmarks.similar odd
"""

import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import datasets
from benchmarks.harness import machine, megabytes, print_table

K = 5
LEVELS = {"sex": 2, "plan": 3, "region": 8, "job": 20, "town": 300, "product": 3_000}
# A child's peak memory starts from its parent's, so each command is started by a small process.
MEASURED = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, capture_output=True); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def customers(rows, seed, text):
    """An identifier and 20 columns: numbers, skewed or not, categories and a date, with missing cells."""
    random = np.random.default_rng(seed)
    table = {"id": [f"C{seed}-{row}" for row in range(rows)]}
    table |= {f"score{j}": random.normal(50, 10, rows).round(2) for j in range(6)}
    table |= {f"amount{j}": random.lognormal(5, 1, rows).round(2) for j in range(4)}
    table |= {f"count{j}": random.poisson(3, rows) for j in range(3)}
    for name, count in LEVELS.items():
        shares = 1 / np.arange(1, count + 1)
        table[name] = [f"{name}{level}" for level in random.choice(count, rows, p=shares / shares.sum())]
    table["joined"] = np.datetime64("2015-01-01") + random.integers(0, 3_000, rows)
    if text:
        words = ["".join(word) for word in np.random.default_rng(0).choice(list("abdeilmnorstu"), (2_000, 6))]
        del table["count2"]
        table["comment"] = [" ".join(some) for some in random.choice(words, (rows, 8)).tolist()]
    frame = pd.DataFrame(table)
    for name in ("score0", "amount0", "region"):
        frame[name] = frame[name].mask(random.random(rows) < 0.05)
    return frame


def with_scikit_learn(data, other, output):
    """Its quickest form: a dense matrix, for which each category keeps only its 30 commonest levels."""
    from sklearn.compose import make_column_transformer
    from sklearn.decomposition import TruncatedSVD
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.impute import SimpleImputer
    from sklearn.neighbors import NearestNeighbors
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, RobustScaler

    pool, asked = (pd.read_csv(path, parse_dates=["joined"]) for path in (data, other))
    days = [table.assign(joined=table["joined"].astype("int64")) for table in (pool, asked)]
    levels = OneHotEncoder(handle_unknown="infrequent_if_exist", max_categories=30, sparse_output=False)
    numbers = make_pipeline(SimpleImputer(strategy="median"), RobustScaler())
    steps = [(numbers, days[0].select_dtypes("number").columns), (levels, list(LEVELS))]
    if "comment" in pool:
        steps.append((make_pipeline(TfidfVectorizer(), TruncatedSVD(40)), "comment"))
    prepare = make_column_transformer(*steps)
    search = NearestNeighbors(n_neighbors=K, n_jobs=-1).fit(prepare.fit_transform(days[0]))
    distances, rows = search.kneighbors(prepare.transform(days[1]))
    for rank in range(K):
        asked[f"match_{rank + 1}_id"] = pool["id"].to_numpy()[rows[:, rank]]
        asked[f"distance_{rank + 1}"] = distances[:, rank]
    asked.to_csv(output, index=False)


def measure(*arguments):
    """The seconds and the peak bytes of a whole command."""
    start = time.perf_counter()
    command = [sys.executable, "-c", MEASURED, sys.executable, "-m", *map(str, arguments)]
    peak = int(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    return time.perf_counter() - start, peak * (1 if sys.platform == "darwin" else 1024)


def match(rows, text, alone):
    with tempfile.TemporaryDirectory() as folder:
        data, other, output = (Path(folder, name) for name in ("data.csv", "other.csv", "out.csv"))
        for seed, path in enumerate((data, other)):
            customers(rows, seed, text).to_csv(path, index=False)
        commands = {
            "voisin": ("voisin", "similar", data, "--to", other, "-o", output),
            "scikit-learn": ("benchmarks.similar", "peer", data, other, output),
        }
        for name, command in list(commands.items())[: 1 if alone else 2]:
            seconds, peak = measure(*command)
            assert pd.read_csv(output)[f"distance_{K}"].notna().sum() == rows
            yield name, f"{rows:,}", f"{seconds:.1f}", megabytes(peak)


def odd():
    """Held-out rows are ordinary. With each column shuffled apart, their values still are."""
    import voisin as vs
    from voisin.recipe.combinations import Combinations
    from voisin.recipe.inputs import Inputs, Source

    for name, target in datasets.TARGETS.items():
        table, random = vs.read_table(datasets.path(name)), np.random.default_rng(0)
        columns = table.columns(set(table.names) - {target, "PassengerId", "Name", "Ticket", "Cabin"})
        columns.sort(key=lambda column: table.names.index(column.name))
        inputs = Inputs.of([Source(one.name, one.type) for one in columns], columns, table.row_numbers)
        test, train = np.split(random.permutation(len(table)), [len(table) // 5])
        start, held = time.perf_counter(), inputs.take(test)
        known = Combinations.learn(inputs, train)
        seconds = time.perf_counter() - start
        shuffled = replace(held, values=random.permuted(held.values, axis=0))
        alarms, caught = (known.find(rows).any(axis=0).sum() if known else 0 for rows in (held, shuffled))
        yield name, f"{alarms} of {len(test):,}", f"{caught / len(test):.0%}", f"{1e3 * seconds:.0f}"


def main(task, *arguments):
    if task == "peer":
        return with_scikit_learn(*arguments)
    print(machine())
    if task == "odd":
        return print_table(["Table", "False alarms", "Shuffled rows caught", "Learning, ms"], odd())
    rows = next((int(word) for word in arguments if word.isdigit()), 100_000)
    lines = match(rows, "--text" in arguments, "--alone" in arguments)
    return print_table(["Program", "Rows", "Seconds", "Peak MB"], lines)


if __name__ == "__main__":
    main(*sys.argv[1:] or ["match"])
