"""Keeps compiled kernels on disk, each under a key: a digest of all that it is built from.

There is no index that could disagree with the files, so processes need no lock. A file appears whole or
not at all, and starts with a checksum of its key and its code. Whatever goes wrong, the kernel is compiled.

Machine code holds every step that a kernel calls, and the value of every constant that they read. So the
key covers the kernel's module and all that it imports from ``jit`` and from folders named ``kernels``: the
source of each, and the values of its constants, which may come from anywhere if they are imported by name.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import pickle
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any, cast

import llvmlite
import numba
import numpy as np

import voisin
from voisin import progress
from voisin.locale import msg

# Several times what all the kernels take, for every type that the tests give them.
MOST_BYTES = 128 * 2**20
_SUFFIX = ".kernel"
_CHECKSUM_BYTES = hashlib.sha256().digest_size
_COMPILING = msg("Compiling for this processor (first use only)")

_OF_COMPILED_CODE = re.compile(r"^voisin\.jit\.|\.kernels\b")
# Numba's settings that have one of these words change no machine code, and differ from worker to worker.
_IDLE_SETTINGS = ("CACHE", "THREAD", "CUDA", "GDB")


class KernelCache:
    """Takes the place of the idle cache that Numba gives a function."""

    def __init__(self, kernel: Any, idle: Any) -> None:
        self._kernel, self._idle = kernel, idle
        self._names: dict[Any, str] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._idle, name)

    def awaits(self, signature: Any) -> bool:
        """Whether the kernel is missing from the cache, and could be written there."""
        name, folders = self._name(signature, self._kernel.targetctx), _folders()
        missing = not any(os.access(folder / name, os.R_OK) for folder in folders)
        return missing and any(os.access(folder, os.W_OK) for folder in folders)

    def load_overload(self, signature: Any, context: Any) -> Any:
        with contextlib.suppress(Exception):
            from numba.core.compiler import CompileResult
            from numba.core.runtime import rtsys

            if (code := read(self._name(signature, context))) is not None:
                # Numba's own cache imports all that compiling needs, for 0.1 s. The runtime is enough.
                rtsys.initialize(context)
                return CompileResult._rebuild(context, *pickle.loads(code))
        progress.advance(_COMPILING)
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(Exception):
            from numba.core.serialize import dumps

            # Such code holds addresses, which mean nothing to another process.
            if not compiled.library.has_dynamic_globals:
                write(self._name(signature, compiled.target_context), dumps(compiled._reduce()))

    def _name(self, signature: Any, context: Any) -> str:
        if signature not in self._names:
            # Half the digest keeps paths short enough for Windows.
            key = kernel_key(self._kernel, signature, context.codegen().magic_tuple())[:32]
            self._names[signature] = f"{self._kernel.__name__.strip('<>')}-{key}{_SUFFIX}"
        return self._names[signature]


def read(name: str) -> bytes | None:
    """What was written under this name, unless it is missing or damaged."""
    for folder in _folders():
        with contextlib.suppress(OSError):
            content = (folder / name).read_bytes()
            checksum, code = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
            if checksum == _checksum(name, code):
                with contextlib.suppress(OSError):
                    os.utime(folder / name)
                return code
    return None


def write(name: str, code: bytes) -> None:
    """Write to the first folder that allows it, if there is one."""
    for folder in _folders():
        # With this suffix, the draft of a process that was killed is evicted in its turn.
        draft = folder / f"draft-{os.urandom(8).hex()}{_SUFFIX}"
        try:
            folder.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(_checksum(name, code) + code)
            draft.replace(folder / name)
        except OSError:
            with contextlib.suppress(OSError):
                draft.unlink()
        else:
            _evict(folder)
            return


def _checksum(name: str, code: bytes) -> bytes:
    return hashlib.sha256(name.encode() + code).digest()


def _evict(folder: Path) -> None:
    """Remove the files unused for longest, beyond MOST_BYTES. Another process may be doing the same."""
    files, total = [], 0
    for path in folder.glob(f"*{_SUFFIX}"):
        with contextlib.suppress(OSError):
            status = path.stat()
            files.append((status.st_mtime, status.st_size, path))
    for _, size, path in sorted(files, reverse=True):
        total += size
        if total > MOST_BYTES:
            with contextlib.suppress(OSError):
                path.unlink()


def _folders() -> list[Path]:
    if chosen := getattr(numba.config, "CACHE_DIR", None):
        return [Path(chosen, "voisin")]
    folders = [Path(voisin.__file__).with_name("__pycache__")]
    # A service may have no home.
    with contextlib.suppress(RuntimeError):
        folders.append(_user_folder() / "voisin")
    return folders


def _user_folder() -> Path:
    if chosen := os.environ.get("LOCALAPPDATA" if sys.platform == "win32" else "XDG_CACHE_HOME"):
        return Path(chosen)
    return Path.home() / ("Library/Caches" if sys.platform == "darwin" else ".cache")


def kernel_key(kernel: Any, signature: Any, processor: Any) -> str:
    versions = sys.version, numba.__version__, llvmlite.__version__, np.__version__
    # A kernel may call the methods of a named tuple that it is given.
    homes = [kernel.__module__, *(kind.__module__ for kind in _classes(signature))]
    homes += {f"{__package__}.pipeline"} & sys.modules.keys()
    modules = [(name, _source(name), _constants(name)) for name in sorted(_reached(homes))]
    whole = kernel.__module__, kernel.__qualname__, str(signature), processor, versions, _settings(), modules
    return hashlib.sha256(repr(whole).encode()).hexdigest()


def note_sources(function: Callable[..., Any]) -> None:
    """Read a function's files while it is imported. By the first call, they may be another release's."""
    with contextlib.suppress(Exception):
        _read_sources(function.__module__)


@functools.cache
def _read_sources(home: str) -> None:
    for name in _reached([home]):
        _source(name)


@functools.cache
def _source(name: str) -> str:
    module: Any = sys.modules[name]
    # The loader also reads from a zip.
    return hashlib.sha256(module.__loader__.get_data(module.__file__)).hexdigest()


def _settings() -> str:
    named = ((name, value) for name, value in vars(numba.config).items() if name.isupper())
    return repr(sorted(pair for pair in named if not any(word in pair[0] for word in _IDLE_SETTINGS)))


def _classes(kinds: Any) -> Iterator[type]:
    for kind in kinds:
        if isinstance(kind, numba.types.BaseNamedTuple):
            yield cast(Any, kind).instance_class
        if isinstance(kind, numba.types.BaseTuple):
            yield from _classes(kind)


def _reached(homes: list[str]) -> set[str]:
    """These modules, and all those of compiled code from which they import."""
    reached, waiting = set(homes), set(homes)
    while waiting:
        for value in list(vars(sys.modules[waiting.pop()]).values()):
            home = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
            if isinstance(home, str) and home not in reached and _OF_COMPILED_CODE.search(home):
                reached.add(home)
                waiting.add(home)
    return reached


def _constants(module: str) -> list[Any]:
    return [(name, _written(value)) for name, value in vars(sys.modules[module]).items() if name.isupper()]


def _written(value: Any) -> Any:
    """A value that Numba can build into a kernel, in the same words in every process. Any other is None."""
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tobytes()
    if isinstance(value, tuple):
        return [_written(part) for part in value]
    return value if isinstance(value, int | float | str | np.generic | np.dtype) else None
