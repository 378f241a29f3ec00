"""describe against pandas' describe and corr, followed by scikit-learn's PCA.

python -m benchmarks.describe [ROWSxCOLUMNS...]
"""

import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA

import voisin as vs
from benchmarks.harness import best_time, machine, milliseconds, print_table

SHAPES = ["1000x12", "100000x20", "1000000x20", "1000x2000"]
TITANIC = str(Path(__file__).parents[1] / "examples" / "titanic.csv")
SCRIPT = """
import sys, pandas
from sklearn.decomposition import PCA
table = pandas.read_csv(sys.argv[1])
numbers = table.select_dtypes("number")
standard = ((numbers - numbers.mean()) / numbers.std()).fillna(0)
print(table.head(), table.describe(include="all"), numbers.corr(), PCA().fit(standard).explained_variance_)
"""


def with_pandas(table):
    filled = table.fillna(table.mean())
    analysis = PCA()
    analysis.fit_transform((filled - filled.mean()) / filled.std())
    return table.describe(), table.corr(), analysis.explained_variance_


def line(name, ours, theirs):
    return name, milliseconds(ours), milliseconds(theirs), f"{theirs / ours:.1f}x"


def measure(shape):
    """A quarter of the columns lack a tenth of their cells."""
    rows, columns = map(int, shape.split("x"))
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns)) + rng.normal(size=(rows, 1))
    X[:, ::4][rng.random(X[:, ::4].shape) < 0.1] = np.nan
    table = pd.DataFrame(X).add_prefix("x")
    ours, result = best_time(partial(vs.describe, table))
    theirs, (summary, correlations, eigenvalues) = best_time(partial(with_pandas, table))
    np.testing.assert_allclose([column.median for column in result.columns.values()], summary.loc["50%"])
    np.testing.assert_allclose(result.correlations.matrix, correlations, atol=1e-10)
    np.testing.assert_allclose(result.pca.eigenvalues[:5], eigenvalues[:5])
    return line(f"{rows:,} x {columns:,}", ours, theirs)


def whole_command():
    commands = ["-m", "voisin", "describe", TITANIC], ["-c", SCRIPT, TITANIC]
    runs = (partial(subprocess.run, [sys.executable, *c], check=True, capture_output=True) for c in commands)
    return line("Titanic, the whole command", *(best_time(run, seconds=2.0)[0] for run in runs))


if __name__ == "__main__":
    print(machine())
    vs.describe(TITANIC)
    lines = [whole_command(), *map(measure, sys.argv[1:] or SHAPES)]
    print_table(["Table", "voisin (ms)", "pandas and scikit-learn (ms)", "Ratio"], lines)
