"""Keeps compiled kernels on disk, each under a key: a digest of all that it is built from.

There is no index that could disagree with the files, so processes need no lock. A file appears whole or
not at all, and starts with a checksum of its key and its code. Whatever goes wrong, the kernel is compiled.

Machine code holds every step that a kernel calls, and the value of every constant that they read. So the
key follows the names in the code, from function to function, wherever each is defined. It digests the
objects in memory, which are what Numba compiles, even if an upgrade has since replaced their files.

What a module registers with Numba, such as an operator on its own type, has no name to follow. The source
of each module on the way is digested for that: register a thing in the module that defines it.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import pickle
import sys
import weakref
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CodeType, EllipsisType, FunctionType, ModuleType, NoneType
from typing import Any

import llvmlite
import numba
import numpy as np
from llvmlite import ir

import voisin
from voisin import progress
from voisin.locale import msg

# Several times what all the kernels take, for every type that the tests give them.
MOST_BYTES = 128 * 2**20
_SUFFIX = ".kernel"
_CHECKSUM_BYTES = hashlib.sha256().digest_size
_COMPILING = msg("Compiling for this processor (first use only)")

_PACKAGE = __name__.partition(".")[0]
_PLAIN = (NoneType, EllipsisType, int, float, complex, str, bytes, range, slice, np.generic, np.dtype)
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
    """Raises an error if the kernel reaches something that cannot be identified."""
    versions = sys.version, numba.__version__, llvmlite.__version__, np.__version__
    walk = _Walk(kernel.__module__)
    walk.add((kernel, signature, processor, versions, _settings()))
    # This file sets the format of the cache, and the pipeline how code is optimised.
    for module in sorted(walk.modules | ({__name__, f"{__package__}.pipeline"} & sys.modules.keys())):
        walk.add((module, _source(module)))
    return hashlib.sha256("\n".join(walk.lines).encode()).hexdigest()


def note_source(function: Callable[..., Any]) -> None:
    """Read a function's file while it is being imported. By the first call, it may be another release's."""
    with contextlib.suppress(Exception):
        _source(function.__module__)


@functools.cache
def _source(name: str) -> str:
    module: Any = sys.modules[name]
    # The loader also reads from a zip.
    return hashlib.sha256(module.__loader__.get_data(module.__file__)).hexdigest()


def _settings() -> str:
    named = ((name, value) for name, value in vars(numba.config).items() if name.isupper())
    return repr(sorted(pair for pair in named if not any(word in pair[0] for word in _IDLE_SETTINGS)))


class _Walk:
    """Writes down an object and all that it refers to, in the same words in every process."""

    def __init__(self, module: str) -> None:
        self.lines: list[str] = []
        self.modules: set[str] = set()
        self._packages = {_PACKAGE, module.partition(".")[0]}
        # Each object is kept, so that no other takes its id.
        self._seen: dict[int, tuple[int, Any]] = {}

    def add(self, value: Any) -> None:
        if isinstance(value, _PLAIN):
            self.lines.append(f"{type(value).__name__} {value!r}")
        elif id(value) in self._seen:
            self.lines.append(f"see {self._seen[id(value)][0]}")
        else:
            # Whether two equal tuples are one object depends on how their module was loaded.
            if callable(value) and not isinstance(value, numba.types.Type):
                self._seen[id(value)] = len(self._seen), value
            parts = list(self._parts(value))
            self.lines.append(f"{type(value).__name__} of {len(parts)}")
            for part in parts:
                self.add(part)

    def _parts(self, value: Any) -> Iterator[Any]:
        if isinstance(value, tuple | list):
            yield from (type(value), *value)
        elif isinstance(value, dict):
            yield from value.items()
        elif isinstance(value, set | frozenset):
            yield from sorted(value, key=repr)
        elif isinstance(value, np.ndarray):
            yield from (value.dtype, value.shape, value.strides, value.tobytes())
        elif isinstance(value, numba.types.Type):
            # The key of a named tuple's type holds its class, whose methods a kernel may call.
            yield from (type(value), value.key)
        elif isinstance(value, weakref.ref):
            yield value()
        elif isinstance(value, ir.Type | ir.Constant):
            yield str(value)
        elif isinstance(value, ModuleType):
            yield value.__name__
        elif isinstance(value, property):
            yield value.fget
        elif hasattr(value, "__wrapped__") and not isinstance(value, FunctionType | type):
            # A kernel, a step or a primitive, with any method of Numba's that was replaced on it.
            yield value.__wrapped__
            yield getattr(value, "targetoptions", None)
            yield {name: part for name, part in vars(value).items() if isinstance(part, FunctionType)}
        elif not self._is_own(getattr(value, "__module__", None)):
            # The versions stand for the code of libraries. Having no name, any other object is an error.
            yield from (getattr(value, "__module__", None), value.__name__)
        else:
            self.modules.add(value.__module__)
            yield value.__qualname__
            yield from self._class(value) if isinstance(value, type) else self._function(value)

    def _is_own(self, module: str | None) -> bool:
        return module is not None and module.partition(".")[0] in self._packages

    def _class(self, kind: type) -> Iterator[Any]:
        yield from (kind.__bases__, getattr(kind, "_fields", None), getattr(kind, "_field_defaults", None))
        for name, member in vars(kind).items():
            if isinstance(member, property) or self._is_own(getattr(member, "__module__", None)):
                yield name, member

    def _function(self, function: FunctionType) -> Iterator[Any]:
        digest, names = _read_code(function.__code__)
        cells = [cell.cell_contents for cell in function.__closure__ or ()]
        yield from (digest, function.__defaults__, function.__kwdefaults__, cells)
        # A name may also be an attribute of one of our modules, as in ``exact.TIE``.
        scopes = [function.__globals__]
        found = list(cells)
        for scope in scopes:
            named = {name: scope[name] for name in names if name in scope}
            yield named
            found += named.values()
            for module in found:
                own = isinstance(module, ModuleType) and self._is_own(module.__name__)
                if own and not any(vars(module) is other for other in scopes):
                    scopes.append(vars(module))


def _read_code(code: CodeType) -> tuple[str, list[str]]:
    """A digest of the instructions, and the names that they use, with those of inner functions."""
    names, constants = list(code.co_names), []
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            constant, inner = _read_code(constant)
            names += inner
        constants.append(sorted(constant, key=repr) if isinstance(constant, frozenset) else constant)
    return hashlib.sha256(code.co_code + repr((names, constants)).encode()).hexdigest(), names
