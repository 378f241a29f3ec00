"""Writes files so that a failure loses nothing."""

from __future__ import annotations

import contextlib
import os
import secrets
import shutil
import signal
import sys
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import FrameType
from typing import Any

from voisin.errors import VoisinError
from voisin.locale import msg
from voisin.table.read.sources import PathLike, located

# Windows has no SIGHUP, which a terminal sends as it closes.
_ENDINGS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


class Terminated(SystemExit):
    """A signal asked the process to end. The exit status is the one that a shell gives for that signal."""


@contextlib.contextmanager
def unwinding_on_signal() -> Iterator[list[Terminated]]:
    """Within the block, a signal that would end the process at once raises Terminated.

    Gives the list of those received. A program's own handlers are left in place, and only the main thread
    may set any.
    """
    received: list[Terminated] = []

    def unwind(number: int, _: FrameType | None) -> None:
        received.append(Terminated(128 + number))
        # A signal is often sent twice, and the second must not cut the cleaning short.
        if not isinstance(sys.exception(), Terminated):
            raise received[0]

    main = threading.current_thread() is threading.main_thread()
    taken = [number for number in _ENDINGS if main and signal.getsignal(number) is signal.SIG_DFL]
    try:
        for number in taken:
            signal.signal(number, unwind)
        yield received
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)
        # Compiled code may have swallowed the exception, or turned it into another.
        if received:
            raise received[0]


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Give a temporary path to write, and move it over ``path`` once the block ends without error."""
    check_output(path)
    named = located(path)
    try:
        if named.exists() and not named.is_file():
            # A device or a pipe cannot be replaced, and has nothing to lose.
            yield named
        else:
            yield from _replace(named.resolve())
    except BrokenPipeError:
        raise
    except OSError as error:
        raise _refused(path, error) from error


def write_together(files: Mapping[Path, bytes]) -> None:
    """Replace none of the files until all are written, and then each in order."""
    with contextlib.ExitStack() as stack:
        for folder in {path.parent for path in files}:
            stack.enter_context(writing_in(folder))
        for path in reversed([*files]):
            stack.enter_context(replacing(path)).write_bytes(files[path])


@contextlib.contextmanager
def writing_in(folder: Path) -> Iterator[None]:
    """Enclose writes into a folder. It is made if need be, and then does not stay if it is left empty."""
    with unwinding_on_signal():
        new = not folder.exists()
        try:
            folder.mkdir(exist_ok=True)
            yield
        except OSError as error:
            raise _refused(folder, error) from error
        finally:
            if new:
                with contextlib.suppress(OSError):
                    folder.rmdir()


@contextlib.contextmanager
def printing() -> Iterator[None]:
    """Enclose a write to standard output, which may be a file on a full disk."""
    try:
        yield
        sys.stdout.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        # Python would otherwise fail again when it flushes at exit.
        with contextlib.suppress(OSError):
            sys.stdout.close()
        raise VoisinError(
            msg(
                "The output cannot be written: {reason}. Send it to another place.",
                reason=error.strerror or str(error),
            )
        ) from error


def check_output(path: PathLike, *inputs: Any) -> None:
    """Refuse, before any work is done, a path that cannot be written or that is one of the inputs.

    An input is a path, "-" for standard input, or a Table. Anything else is no file, and is ignored.
    """
    target = located(path)
    try:
        if target.is_dir():
            raise _unwritable(path, msg("it is a folder"))
        if not target.parent.is_dir():
            raise _unwritable(path, msg("its folder does not exist"))
        if not os.access(target if target.exists() else target.parent, os.W_OK):
            raise _unwritable(path, msg("it is read-only"))
        if target.is_file():
            # On Windows, this fails while Excel has the file open.
            target.open("r+b").close()
    except OSError as error:
        raise _refused(path, error) from error
    if any(_same_file(target, getattr(source, "path", source)) for source in inputs):
        raise _also_an_input(path)


def check_standard_output(source: PathLike) -> None:
    """Refuse to print onto the end of a file that is being read, which would never finish."""
    with contextlib.suppress(OSError):
        path = located(source)
        if path.is_file() and os.path.samestat(path.stat(), os.fstat(sys.stdout.fileno())):
            raise _also_an_input(source)


def _replace(target: Path) -> Iterator[Path]:
    draft = target.with_name(f".{target.stem[:40]}-{secrets.token_hex(4)}{target.suffix}")
    with unwinding_on_signal() as received:
        try:
            draft.touch(exist_ok=False)
            if target.exists():
                shutil.copymode(target, draft)
            yield draft
            with draft.open("r+b") as file:
                os.fsync(file.fileno())
            if not received:
                draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


def _same_file(target: Path, source: Any) -> bool:
    if not isinstance(source, str | os.PathLike):
        return False
    try:
        if source != "-" and not target.exists():
            # Two outputs of one command, neither written yet.
            return target.resolve() == located(source).resolve()
        other = os.fstat(0) if source == "-" else located(source).stat()
        return target.is_file() and os.path.samestat(target.stat(), other)
    except OSError:
        return False


def _also_an_input(path: PathLike) -> VoisinError:
    return VoisinError(
        msg(
            '"{path}" is also an input or another output, and would be overwritten. Choose another name.',
            path=str(path),
        )
    )


def _refused(path: PathLike, error: OSError) -> VoisinError:
    if isinstance(error, PermissionError) and os.path.isfile(located(path)):  # noqa: PTH113
        return VoisinError(
            msg(
                '"{path}" is protected, or open in another program. Close it, or choose another name.',
                path=str(path),
            )
        )
    return _unwritable(path, error.strerror or str(error))


def _unwritable(path: PathLike, reason: Any) -> VoisinError:
    return VoisinError(
        msg('"{path}" cannot be written: {reason}. Choose another place.', path=str(path), reason=reason)
    )
