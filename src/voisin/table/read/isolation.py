"""Runs a library's reader in a process of its own, with limits on its time and memory.

On a damaged file, a reader written in C or Rust may crash, loop, or ask for all the memory. Here that only
ends the other process, and becomes a message.
"""

from __future__ import annotations

import contextlib
import os
import pickle
import pkgutil
import subprocess
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import Any

from voisin.errors import VoisinError
from voisin.locale import msg
from voisin.table.read.sources import damaged

# Each limit is a fixed part, and a part for each byte of the file. The slowest reader, that of R's text
# columns, takes about 1 second and 60 MB for each MB.
_SECONDS, _SECONDS_PER_BYTE = 30, 10e-6
_MEMORY, _MEMORY_PER_BYTE = 1_000_000_000, 200


def isolated(reader: str, data: bytes, file: str, *arguments: Any) -> Any:
    """The result of ``reader(data, file, *arguments)``, where the reader is named "module:function"."""
    seconds = round(_SECONDS + _SECONDS_PER_BYTE * len(data))
    memory = _MEMORY + _MEMORY_PER_BYTE * len(data)
    command, result = [sys.executable, "-P", "-m", __name__], None
    env = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "OPENBLAS_NUM_THREADS": "1"}
    # subprocess.run would feed a large file 4 kB at a time, and copy the answer twice.
    with (
        contextlib.suppress(BrokenPipeError, EOFError, pickle.UnpicklingError),
        subprocess.Popen(command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, env=env) as process,
    ):
        timer = threading.Timer(seconds, process.kill)
        timer.start()
        try:
            assert process.stdin and process.stdout
            with process.stdin:
                pickle.dump((reader, memory, (data, file, *arguments)), process.stdin)
            result = pickle.load(process.stdout)
        finally:
            timer.cancel()
            process.kill()
    if isinstance(result, VoisinError | ImportError):
        raise result
    if result is None:
        raise _stopped(file, seconds, memory)
    return result


def guarded(reader: Callable[..., Any], data: bytes, file: str, *arguments: Any) -> Any:
    """A reader's failure, whatever its type, means that the file is damaged."""
    try:
        return reader(data, file, *arguments)
    except (VoisinError, KeyboardInterrupt, SystemExit, MemoryError):
        raise
    except BaseException as error:  # A panic in Rust is no Exception.
        raise damaged(file, error) from error


def _stopped(file: str, seconds: int, memory: int) -> VoisinError:
    return VoisinError(
        msg(
            '"{file}" is probably damaged: its reader failed, or passed the limits of {seconds} seconds and '
            "{memory} MB for a file of this size. Save or download it again, or give the table as CSV.",
            file=file,
            seconds=seconds,
            memory=memory // 1_000_000,
        )
    )


def _limit_memory(more: int) -> None:
    """Only Linux enforces it. What the imports have already mapped does not count."""
    with contextlib.suppress(ImportError, OSError, ValueError):
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        mapped = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (mapped + more, resource.getrlimit(resource.RLIMIT_AS)[1]))


def _serve() -> None:
    with os.fdopen(os.dup(1), "wb") as answer:
        # What a library prints must not mix with the answer.
        os.dup2(2, 1)
        name, memory, arguments = pickle.load(sys.stdin.buffer)
        try:
            reader = pkgutil.resolve_name(name)
            _limit_memory(memory)
            result = guarded(reader, *arguments)
        except (VoisinError, ImportError) as error:
            result = error
        pickle.dump(result, answer, pickle.HIGHEST_PROTOCOL)
    # To free millions of cells one by one would only keep the caller waiting.
    os._exit(0)


if __name__ == "__main__":
    _serve()
