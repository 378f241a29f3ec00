"""How much memory this process can still take, and how many tasks of a given size fit in it."""

from __future__ import annotations

import math
import re
from pathlib import Path

# What tasks that run at once may hold beyond their copies of the table, even on a large machine. Tasks that
# need more are forests and fits of many classes, which keep the threads busy from within.
_ALLOWANCE = 384 << 20
# Tasks that together need less are not worth asking the system about.
_NEGLIGIBLE = 32 << 20
# The rest of the free memory is left for results, for errors in the estimates and for other programs.
_SHARE_OF_FREE = 0.5

# Linux's figures: a file and a pattern for a ceiling, the same for what is used of it, and their units.
_CEILINGS = (
    (("proc/meminfo", r"MemAvailable:\s+(\d+)", 1024), None),
    (("proc/self/limits", r"Max address space\s+(\d+)", 1), ("proc/self/status", r"VmSize:\s+(\d+)", 1024)),
    (("sys/fs/cgroup/memory.max", r"(\d+)", 1), ("sys/fs/cgroup/memory.stat", r"(?m)^anon (\d+)", 1)),
)


def tasks_that_fit(wanted: int, table_bytes: int, working_bytes: int) -> int:
    """How many of ``wanted`` tasks may run at once, and at least 1.

    Each holds ``table_bytes`` in copies of the table, and ``working_bytes`` besides.
    """
    size = table_bytes + working_bytes
    if wanted == 1 or wanted * size <= _NEGLIGIBLE:
        return wanted
    allowed = min(_ALLOWANCE + wanted * table_bytes, _SHARE_OF_FREE * free_bytes())
    return max(1, min(wanted, int(allowed // size)))


def free_bytes(root: Path = Path("/")) -> float:
    """The least that the machine, ``ulimit -v`` and a container leave. Infinite if none is known."""

    def read(name: str, pattern: str, unit: int) -> int | None:
        try:
            found = re.search(pattern, (root / name).read_text("ascii", "replace"))
        except OSError:
            return None
        return None if found is None else int(found[1]) * unit

    free = math.inf
    for ceiling, used in _CEILINGS:
        if (most := read(*ceiling)) is not None:
            free = min(free, most - ((used and read(*used)) or 0))
    return free
