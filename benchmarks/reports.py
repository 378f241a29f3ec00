"""The time and size of a study's report, from a thousand rows to a million.

python -m benchmarks.reports [ROWS...]
python -m benchmarks.reports command

The second times the Titanic study as a whole process, with and without a report. In the first, each
report is written in a fresh process, just after its study, so the time includes loading the renderers
and working out the test's intervals and curves.
"""

import multiprocessing
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import voisin as vs
from benchmarks.harness import best_time, machine, print_table

TITANIC = Path(__file__).resolve().parents[1] / "examples" / "titanic.csv"
COLUMNS = 6
# The report's cost does not depend on how long the tuning was.
QUICK = {"classic": True, "cv": "holdout"}


def measure(rows, task, suffix):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(COLUMNS, rows))
    y = X[0] + X[1] ** 2 + rng.normal(size=rows)
    data = {f"x{column}": values for column, values in enumerate(X)}
    data["y"] = y if task == "regression" else (y > 1).astype(int)
    study = vs.study(data, "y", validation_size=min(0.2, 5000 / rows), **QUICK)
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        vs.report(study, Path(folder) / f"report.{suffix}")
        seconds = time.perf_counter() - start
        size = sum(file.stat().st_size for file in Path(folder).rglob("*.*"))
    return f"{seconds:.2f} s, {size / 1e6:.2f} MB"


def command_time(*options):
    command = [sys.executable, "-m", "voisin", "study", TITANIC, "--target", "Survived", *options]
    with tempfile.TemporaryDirectory() as folder:
        seconds, _ = best_time(
            lambda: subprocess.run(command, capture_output=True, check=True, cwd=folder), 3, 6
        )
    return f"{seconds:.2f} s"


def main():
    print(machine(), end="\n\n")
    if sys.argv[1:] == ["command"]:
        reported = [command_time("--report", f"report.{suffix}") for suffix in ("html", "pdf")]
        print_table(["No report", "HTML", "PDF"], [[command_time(), *reported]])
        return
    sizes = [int(rows) for rows in sys.argv[1:]] or [1_000, 1_000_000]
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as fresh:
        lines = (
            [
                f"{rows:,}",
                task,
                *(fresh.submit(measure, rows, task, to).result() for to in ("html", "pdf", "md")),
            ]
            for rows in sizes
            for task in ("classification", "regression")
        )
        print_table(["Rows", "Task", "HTML", "PDF", "Markdown"], lines)


if __name__ == "__main__":
    main()
