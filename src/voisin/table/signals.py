"""Lets a write clean up after itself when the process is asked to end."""

from __future__ import annotations

import contextlib
import signal
import sys
import threading
from collections.abc import Iterator
from types import FrameType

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
