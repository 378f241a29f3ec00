"""What a new user waits for: each command the first time, when it compiles, and then again.

    python -m benchmarks.first_run [default large other classic forest]

Each sequence starts with an empty cache of kernels. Within it, a command finds what earlier ones compiled.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.harness import machine, print_table
from benchmarks.interfaces import make_table

TITANIC = Path(__file__).parents[1] / "examples" / "titanic.csv"
STUDY = ["study", TITANIC, "--target", "Survived"]
FIRST = {"Default study of Titanic": [*STUDY, "--save", "model.voisin"]}
# The made-up tables, by their shape, with their rows.
TABLES = {"narrow": 100_000, "wide": 3_000, "categorical": 20_000, "classes": 5_000}
SEQUENCES = {
    "default": FIRST,
    "large": FIRST
    | {
        f"Then {rows:,} rows, {shape}": ["study", f"{shape}.csv", "--target", "y"]
        for shape, rows in TABLES.items()
    },
    "other": FIRST
    | {
        "Then predict": ["predict", "model.voisin", TITANIC, "-o", "predictions.csv"],
        "Then explain": ["explain", "model.voisin", TITANIC],
        "Then a report": [*STUDY, "--report", "report.html"],
        "Then a classic study": [*STUDY, "--classic"],
    },
    "classic": {"Classic study of Titanic": [*STUDY, "--classic"]},
    "forest": {"Forest on Titanic": [*STUDY, "--model", "forest"]},
}


def seconds(arguments, folder):
    settings = os.environ | {"NUMBA_CACHE_DIR": folder}
    command, start = [sys.executable, "-m", "voisin", *map(str, arguments)], time.perf_counter()
    subprocess.run(command, check=True, capture_output=True, cwd=folder, env=settings)
    return time.perf_counter() - start


def rows(names):
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            for shape, count in TABLES.items() if name == "large" else ():
                make_table(shape, count)[0].to_csv(Path(folder, f"{shape}.csv"), index=False)
            for work, arguments in SEQUENCES[name].items():
                first, again = seconds(arguments, folder), seconds(arguments, folder)
                yield [work, f"{first:.1f}", f"{again:.1f}", f"{first - again:.1f}"]


if __name__ == "__main__":
    print(machine())
    print_table(["Command", "First, s", "Again, s", "Compiling, s"], rows(sys.argv[1:] or SEQUENCES))
