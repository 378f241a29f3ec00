"""Keeps compiled kernels on disk, one file for each key.

There is no index that could disagree with the files, so processes need no lock. A file appears whole or
not at all, and starts with a checksum of its key and its code. Whatever goes wrong, the kernel is compiled.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import pickle
import sys
from pathlib import Path
from typing import Any

import numba

import voisin
from voisin import progress
from voisin.jit.identity import kernel_key
from voisin.locale import msg

# Several times what all the kernels take, for every type that the tests give them.
MOST_BYTES = 128 * 2**20
_SUFFIX = ".kernel"
_CHECKSUM_BYTES = hashlib.sha256().digest_size
_COMPILING = msg("Compiling for this processor (first use only)")


class KernelCache:
    """Takes the place of the idle cache that Numba gives a function."""

    def __init__(self, kernel: Any, idle: Any) -> None:
        self._kernel, self._idle = kernel, idle

    def __getattr__(self, name: str) -> Any:
        return getattr(self._idle, name)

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
        # Half the digest keeps paths short enough for Windows.
        key = kernel_key(self._kernel, signature, context.codegen().magic_tuple())[:32]
        return f"{self._kernel.__name__.strip('<>')}-{key}{_SUFFIX}"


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
