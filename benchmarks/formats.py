"""Reading and typing 100,000 rows of 10 columns in each format, against the usual reader in Python.

python -m benchmarks.formats [FORMAT...]
"""

import functools
import sys
import warnings

import numpy as np
import pandas as pd
import pyreadstat
import rdata
from scipy.io import arff

import voisin as vs
from benchmarks import harness
from benchmarks.files import FOLDER, numbers

ROWS = 100_000
SIZES, TOWNS = ["small", "medium", "large"], ["Lyon", "Nice", "Brest", "Lille"]


@functools.cache
def frame():
    random = np.random.default_rng(0)
    sizes = pd.Categorical.from_codes(random.integers(3, size=ROWS), SIZES)
    return numbers(ROWS, 7).assign(
        n=random.integers(99, size=ROWS), size=sizes, town=random.choice(TOWNS, ROWS)
    )


def write_readstat(write, path, labelled=False):
    labels = {"variable_value_labels": {"size": dict(enumerate(SIZES))}} if labelled else {}
    write(frame().assign(size=frame()["size"].cat.codes), path, **labels)


def write_arff(path):
    levels = {"size": "{" + ",".join(SIZES) + "}", "town": "{" + ",".join(TOWNS) + "}"}
    header = "".join(f"@attribute {name} {levels.get(name, 'real')}\n" for name in frame())
    path.write_text(f"@relation r\n{header}@data\n" + frame().to_csv(header=False, index=False))


# How to write each, and its peer.
FORMATS = {
    "parquet": (lambda path: frame().to_parquet(path), pd.read_parquet),
    "xlsx": (
        lambda path: frame().to_excel(path, index=False),
        functools.partial(pd.read_excel, engine="calamine"),
    ),
    "sav": (lambda path: write_readstat(pyreadstat.write_sav, path, True), pd.read_spss),
    "dta": (lambda path: write_readstat(pyreadstat.write_dta, path, True), pd.read_stata),
    "sas7bdat": (lambda path: write_readstat(pyreadstat.write_sas7bdat, path), pd.read_sas),
    "xpt": (
        lambda path: write_readstat(functools.partial(pyreadstat.write_xport, file_format_version=5), path),
        pd.read_sas,
    ),
    "rds": (lambda path: rdata.write_rds(path, frame().astype({"town": object})), rdata.read_rds),
    "arff": (write_arff, arff.loadarff),
}


def typed(path):
    table = vs.read_table(path)
    return table.columns(table.names)


def compare(name):
    write, peer = FORMATS[name]
    if not (path := FOLDER / f"formats.{name}").exists():
        FOLDER.mkdir(exist_ok=True)
        write(path)
    theirs, _ = harness.best_time(lambda: peer(path), 3, 2.0)
    ours, columns = harness.best_time(lambda: typed(path), 3, 2.0)
    assert np.allclose(columns[0].values, frame()["x0"]) and set(columns[-1].levels) == set(TOWNS)
    return name, harness.milliseconds(theirs), harness.milliseconds(ours), f"{ours / theirs:.2f}"


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(harness.machine())
    header = ["Format", "Peer, ms", "voisin, ms", "voisin / peer"]
    harness.print_table(header, map(compare, sys.argv[1:] or FORMATS))
