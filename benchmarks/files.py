"""Reading and typing 100 MB of CSV against pandas, and the memory that ``voisin predict`` takes.

    python -m benchmarks.files read [TABLE...]
    python -m benchmarks.files small
    python -m benchmarks.files predict

The files are made once, in the folder that $VOISIN_SCRATCH names or else in the temporary folder.
"""

import csv
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

import voisin as vs
from benchmarks import datasets, harness

SIZE = 100_000_000
FOLDER = Path(os.environ.get("VOISIN_SCRATCH", tempfile.gettempdir())) / "voisin-files"
FRENCH = {"sep": ";", "decimal": ",", "encoding": "cp1252"}
R_STYLE = {"quoting": csv.QUOTE_NONNUMERIC}


def numbers(rows, columns=20):
    return pd.DataFrame(np.random.default_rng(0).normal(50, 20, (rows, columns)).round(4)).add_prefix("x")


def resampled(name, rows):
    return pd.read_csv(datasets.path(name)).sample(rows, replace=True, random_state=0, ignore_index=True)


def passengers(rows):
    """Titanic's columns, with a name of its own for each row."""
    frame = resampled("titanic", rows)
    return frame.assign(Name=frame["Name"] + " " + frame.index.astype(str))


def sales(rows):
    """Dates, accents, and amounts with a space between thousands."""
    random = np.random.default_rng(0)
    days = pd.date_range("2015-01-01", "2024-12-31").strftime("%d/%m/%Y")
    amounts = [f"{x:,.2f}".replace(",", " ").replace(".", ",") for x in random.lognormal(8, 1, rows)]
    regions = random.choice(["Île-de-France", "Rhône", "Côte-d'Or", "Isère"], rows)
    return numbers(rows, 6).assign(date=random.choice(days, rows), montant=amounts, région=regions)


# How to make some rows, and the dialect that pandas is told.
TABLES = {
    "numbers": (numbers, {}),
    "diamonds": (lambda rows: resampled("diamonds", rows), {}),
    "credit": (lambda rows: resampled("credit_data", rows), {}),
    "passengers": (passengers, {}),
    "french": (numbers, FRENCH),
    "sales": (sales, FRENCH | {"thousands": " "}),
    "loans": (lambda rows: resampled("lending_club", rows), {}),
    "churn": (lambda rows: resampled("mlc_churn", rows), R_STYLE),
    "blanks": (numbers, {"sep": " "}),
    "wide": (lambda rows: numbers(rows, 2000), {}),
}


def table_file(name):
    make, dialect = TABLES[name]
    path = FOLDER / f"{name}.csv"
    if not path.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        options = {key: value for key, value in dialect.items() if key != "thousands"}
        row_size = len(make(1000).to_csv(index=False, **options)) / 1000
        make(int(SIZE / row_size)).to_csv(path, index=False, **options)
    return path


def read_and_type(path):
    table = vs.read_table(path)
    return table.columns(table.names)


def read_small(path, dialect):
    """Warm, and then as a new process, where the imports count."""
    peer, _ = harness.best_time(lambda: pd.read_csv(path, **dialect), repeats=20, seconds=1)
    own, _ = harness.best_time(lambda: read_and_type(path), repeats=20, seconds=1)
    scripts = (
        f"import pandas; pandas.read_csv({str(path)!r}, **{dialect})",
        f"import voisin; t = voisin.read_table({str(path)!r}); t.columns(t.names)",
    )
    commands = ([sys.executable, "-c", script] for script in scripts)
    cold = [harness.best_time(lambda c=c: subprocess.run(c, check=True), 5)[0] for c in commands]
    return path.name, *map(harness.milliseconds, (peer, own, *cold))


def small_files():
    titanic, french = datasets.path("titanic"), FOLDER / "titanic-french.csv"
    FOLDER.mkdir(parents=True, exist_ok=True)
    pd.read_csv(titanic).rename(columns={"Age": "Âge"}).to_csv(french, index=False, **FRENCH)
    return [(titanic, {}), (french, FRENCH), (datasets.path("spam"), {})]


def check(columns, frame):
    for column in columns:
        expected = frame[column.name]
        if column.type.kind == "number":
            np.testing.assert_allclose(column.values, expected, rtol=1e-14)
        elif column.type.kind == "category":
            assert len(column.levels) == expected.nunique(), column.name


def compare(name):
    path, dialect = table_file(name), TABLES[name][1] | {"quoting": csv.QUOTE_MINIMAL}
    peer, frame = harness.best_time(lambda: pd.read_csv(path, **dialect), repeats=5, seconds=2)
    own, columns = harness.best_time(lambda: read_and_type(path), repeats=5, seconds=2)
    check(columns, frame)
    shape = f"{len(frame):,} x {frame.shape[1]:,}"
    times = map(harness.milliseconds, (peer, own))
    return name, harness.megabytes(path.stat().st_size), shape, *times, f"{own / peer:.2f}"


def enlarged(path, times, suffix):
    large = path.with_name(f"{path.stem}-{times}{suffix}")
    if not large.exists():
        rows = pl.concat([pl.scan_csv(path)] * times)
        rows.sink_csv(large) if suffix == ".csv" else rows.sink_parquet(large)
    return large


def predict(model, path):
    """The command's peak resident memory, as a process of its own."""
    output = FOLDER / f"predicted{path.suffix}"
    start = time.perf_counter()
    # Linux counts the memory of the process that forks, so a small one does that and reports.
    report = "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True); "
    report += "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
    command = [
        sys.executable,
        "-c",
        report,
        sys.executable,
        "-m",
        "voisin",
        "predict",
        model,
        path,
        "-o",
        output,
    ]
    peak = int(subprocess.run(command, check=True, capture_output=True).stdout.split()[-1]) * 1024
    seconds = time.perf_counter() - start
    output.unlink()
    return path.name, harness.megabytes(path.stat().st_size), f"{seconds:.1f}", harness.megabytes(peak)


def main(what="read", *names):
    print(harness.machine())
    if what == "read":
        header = ["Table", "MB", "Rows x columns", "pandas, ms", "voisin, ms", "voisin / pandas"]
        harness.print_table(header, map(compare, names or TABLES))
        return
    if what == "small":
        header = ["File", "pandas, ms", "voisin, ms", "pandas as a process, ms", "voisin as a process, ms"]
        harness.print_table(header, (read_small(*file) for file in small_files()))
        return
    path, model = table_file("diamonds"), FOLDER / "diamonds.voisin"
    vs.save(vs.study(datasets.path("diamonds"), target="price", model="linear").model, model)
    files = [enlarged(path, times, suffix) for suffix in names or (".csv", ".parquet") for times in (1, 10)]
    harness.print_table(
        ["File", "MB", "Seconds", "Peak memory, MB"], (predict(model, file) for file in files)
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
