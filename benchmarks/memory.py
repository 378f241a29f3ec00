"""The peak resident memory of a default study with many classes, each in a fresh process. Not for Windows.

python -m benchmarks.memory [FAMILY ...]
"""

import resource
import subprocess
import sys

import numpy as np

import voisin as vs
from benchmarks.harness import machine, megabytes, print_table
from voisin import parallel

COLUMNS = 10
# The family, the rows, the classes, the jobs, and the megabytes that the study must stay under.
STUDIES = [
    ("forest", 5_000, 500, 8, 1_500),
    ("forest", 20_000, 500, 8, 3_000),
    ("forest", 2_000, 200, 1, 500),
    ("forest", 2_000, 200, 8, 600),
    ("forest", 2_000, 200, 64, 600),
    ("logistic", 5_000, 500, 8, 1_000),
    ("logistic", 5_000, 500, 64, 1_000),
    ("tree", 5_000, 500, 8, 1_000),
    ("knn", 5_000, 500, 8, 1_000),
    ("knn", 5_000, 500, 64, 1_000),
    ("bayes", 5_000, 500, 8, 1_000),
]


def table(rows, classes):
    """Classes of equal size, scattered about their own centres."""
    random, y = np.random.default_rng(0), np.arange(rows) % classes
    X = random.normal(size=(classes, COLUMNS))[y] + 0.7 * random.normal(size=(rows, COLUMNS))
    return {f"x{j}": X[:, j] for j in range(COLUMNS)} | {"y": [f"c{label}" for label in y]}


def peak_here(family, rows, classes, jobs):
    """In bytes, with the imports."""
    with parallel.budget(jobs):
        str(vs.study(table(rows, classes), target="y", model=family))
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def peak_apart(*study):
    command = [sys.executable, "-m", "benchmarks.memory", "--here", *map(str, study)]
    return int(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def main(families):
    studies = [study for study in STUDIES if not families or study[0] in families]
    missed = []

    def line(family, rows, classes, jobs, bound):
        peak = peak_apart(family, rows, classes, jobs)
        missed.append(peak > bound * 1e6)
        return family, f"{rows:,}", classes, jobs, megabytes(peak), f"{bound:,}"

    # Compiling takes memory too, and happens once.
    for family in dict.fromkeys(study[0] for study in studies):
        peak_apart(family, 200, 20, 1)
    print(machine())
    print_table(["Family", "Rows", "Classes", "Jobs", "Peak MB", "Bound"], (line(*s) for s in studies))
    return any(missed)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--here"]:
        print(peak_here(sys.argv[2], *map(int, sys.argv[3:])))
    else:
        sys.exit(main(sys.argv[1:]))
