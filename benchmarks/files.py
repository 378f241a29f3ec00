"""Reading and typing 100 MB of CSV against pandas, and the memory that ``voisin predict`` takes.

    python -m benchmarks.files read [TABLE...]
    python -m benchmarks.files small
    python -m benchmarks.files predict

The files are made once, in the folder that $VOISIN_SCRATCH names or else in the temporary folder.
"""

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


def read_small(path):
    peer, _ = harness.best_time(lambda: pd.read_csv(path), repeats=20, seconds=1)
    own, _ = harness.best_time(lambda: read_and_type(path), repeats=20, seconds=1)
    return path.name, *map(harness.milliseconds, (peer, own)), f"{own / peer:.1f}"


def check(columns, frame):
    for column in columns:
        expected = frame[column.name]
        if column.type.kind == "number":
            np.testing.assert_allclose(column.values, expected, rtol=1e-14)
        elif column.type.kind == "category":
            assert len(column.levels) == expected.nunique(), column.name


def compare(name):
    path = table_file(name)
    peer, frame = harness.best_time(lambda: pd.read_csv(path, **TABLES[name][1]), repeats=5, seconds=2)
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
        paths = sorted(Path(__file__).parents[1].glob("examples/*.csv"))
        harness.print_table(["File", "pandas, ms", "voisin, ms", "voisin / pandas"], map(read_small, paths))
        return
    path, model = table_file("diamonds"), FOLDER / "diamonds.voisin"
    vs.save(vs.study(datasets.path("diamonds"), target="price", model="linear").model, model)
    files = [enlarged(path, times, suffix) for suffix in names or (".csv", ".parquet") for times in (1, 10)]
    harness.print_table(
        ["File", "MB", "Seconds", "Peak memory, MB"], (predict(model, file) for file in files)
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
