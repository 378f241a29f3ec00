"""What a new user waits for: each command the first time, when it compiles, and then again.

    python -m benchmarks.first_run [empty tables commands]

The `empty` rows start with no compiled kernel. Each of the others finds only what one default study of
Titanic has compiled.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.harness import machine, print_table
from benchmarks.interfaces import make_table

TITANIC = Path(__file__).parents[1] / "examples" / "titanic.csv"
STUDY = ["study", TITANIC, "--target", "Survived"]
FROM_EMPTY = {
    "Default study on one job": [*STUDY, "--jobs", "1"],
    "Classic study": [*STUDY, "--classic"],
    "Study of a forest": [*STUDY, "--model", "forest"],
}
# The made-up tables, by their shape, with their rows.
TABLES = {"narrow": 100_000, "wide": 3_000, "categorical": 20_000, "classes": 5_000}
COMMANDS = {
    "Then predict": ["predict", "model.voisin", TITANIC, "-o", "predictions.csv"],
    "Then explain": ["explain", "model.voisin", TITANIC],
    "Then a report": [*STUDY, "--report", "report.html"],
    "Then a classic study": [*STUDY, "--classic"],
}


def seconds(arguments, folder):
    settings = os.environ | {"NUMBA_CACHE_DIR": str(folder)}
    command, start = [sys.executable, "-m", "voisin", *map(str, arguments)], time.perf_counter()
    subprocess.run(command, check=True, capture_output=True, cwd=folder, env=settings)
    return time.perf_counter() - start


def twice(work, arguments, folder):
    first, again = seconds(arguments, folder), seconds(arguments, folder)
    return [work, f"{first:.1f}", f"{again:.1f}", f"{first - again:.1f}"]


def rows(parts, root):
    studied = tempfile.mkdtemp(dir=root)
    yield twice("Default study of Titanic", [*STUDY, "--save", "model.voisin"], studied)
    for work, arguments in FROM_EMPTY.items() if "empty" in parts else ():
        yield twice(work, arguments, tempfile.mkdtemp(dir=root))
    later = {}
    for shape, count in TABLES.items() if "tables" in parts else ():
        make_table(shape, count)[0].to_csv(path := root / f"{shape}.csv", index=False)
        later[f"Then {count:,} rows, {shape}"] = ["study", path, "--target", "y"]
    for work, arguments in (later | COMMANDS if "commands" in parts else later).items():
        yield twice(work, arguments, shutil.copytree(studied, root / work))


if __name__ == "__main__":
    print(machine())
    with tempfile.TemporaryDirectory() as scratch:
        asked = sys.argv[1:] or ["empty", "tables", "commands"]
        print_table(["Command", "First, s", "Again, s", "Compiling, s"], rows(asked, Path(scratch)))
