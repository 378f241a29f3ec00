"""Reads damaged text files for a time, by the routes of short and of long files.

    python -m benchmarks.fuzz_text [SECONDS] [FIRST_SEED]

Each must give a table or a VoisinError. One file in 500 is repeated to 3 MB, to show time and memory.
"""

import itertools
import resource
import sys
import tempfile
import time
import warnings
from pathlib import Path

import pytest

from tests.table.conftest import take_long_paths
from tests.table.layouts import damaged_file, is_read
from voisin.table.read import delimited

LARGE = 3_000_000


def main(seconds="90", first="0"):
    warnings.simplefilter("error")
    outcomes, slowest = [], (0.0, 0)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "damaged.txt"
        for seed in itertools.takewhile(
            lambda _: time.process_time() < int(seconds), itertools.count(int(first))
        ):
            data, options = damaged_file(seed)
            large = seed % 500 == 0
            path.write_bytes(data * (LARGE // max(1, len(data)) if large else 1))
            start = time.process_time()
            with pytest.MonkeyPatch.context() as patch:
                if seed % 4 == 1:
                    take_long_paths(patch)
                    patch.setattr(delimited, "STREAMED_BLOCK", 400)
                try:
                    outcomes.append(is_read(path, options))
                except Exception as error:
                    error.add_note(f"With the seed {seed}.")
                    raise
            slowest = max(slowest, (time.process_time() - start, seed))
    print(f"{len(outcomes):,} files gave {sum(outcomes):,} tables, and a message otherwise.")
    print("The slowest took {:.1f} s, with the seed {}.".format(*slowest))
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024} MB.")


if __name__ == "__main__":
    main(*sys.argv[1:])
