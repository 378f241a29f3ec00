"""Progress on standard error. Quick work shows none."""

from __future__ import annotations

import sys
import threading
import time
from typing import Any, Self

from voisin.locale import Language, Message, render

_QUIET_SECONDS = 1.5
# Where a line cannot be redrawn, as in a log file, a new one is written this often.
_LOG_SECONDS = 10.0


class Meter:
    def __init__(self, lang: Language) -> None:
        self._lang = lang
        self._lock = threading.Lock()
        self._due = time.monotonic() + (_QUIET_SECONDS if sys.stderr.isatty() else _LOG_SECONDS)
        self._done: dict[str, int] = {}
        self._bar: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.stop()

    def advance(self, task: Message, steps: int, total: int | None) -> None:
        """A task with no total is announced once. Zero steps start a task afresh."""
        text = render(task, self._lang)
        with self._lock:
            if total is None and text not in self._done:
                print(f"{text}…", file=sys.stderr)
            done = self._done[text] = self._done.get(text, 0) + steps if steps else 0
            if total is not None and done and time.monotonic() >= self._due:
                self._draw(text, done, total)

    def _draw(self, text: str, done: int, total: int) -> None:
        if not sys.stderr.isatty():
            print(f"{text} ({done}/{total})", file=sys.stderr)
            self._due = time.monotonic() + _LOG_SECONDS
            return
        if self._bar is None:
            from rich.console import Console
            from rich.progress import Progress

            self._bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
            self._bar.add_task(text)
            self._bar.start()
        self._bar.update(self._bar.task_ids[0], description=text, completed=done, total=total)
