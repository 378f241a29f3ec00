"""What every command shares: three options, a quick start, its mistakes, its progress and its output."""

from __future__ import annotations

import importlib.util
import json
import math
import os
import sys
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, NoReturn, Self

from voisin import parallel, progress
from voisin.document import terminal
from voisin.document.blocks import joined
from voisin.document.text import plain
from voisin.errors import VoisinError
from voisin.locale import Language, Message, Text, msg, render
from voisin.notices import Notice
from voisin.table.write.files import Terminated, printing

_MISTAKE = 2
# In characters. Nobody reads more by eye, and Python is several times slower when it indents JSON.
_LONGEST_INDENTED = 1_000_000

# Two thirds of scikit-learn's import, for functions that few commands reach.
_DEFERRED = ("scipy.stats", "scipy.special", "pandas")

_QUIET_SECONDS = 1.5
# Where a line cannot be redrawn, as in a log file, a new one is written this often.
_LOG_SECONDS = 10.0


@dataclass(frozen=True, kw_only=True)
class Common:
    """
    Parameters
    ----------
    json
        Print the result as JSON.
    lang
        The language of the output. Default: that of VOISIN_LANG, or else of the system.
    jobs
        The most threads to use. Default: every core.
    """

    json: bool = False
    lang: Language | None = None
    jobs: int | None = None

    @contextmanager
    def running(self) -> Iterator[None]:
        """Enclose a command's work: show its progress, and turn a mistake into a message and status 2."""
        try:
            with ExitStack() as stack:
                stack.enter_context(parallel.budget(self.jobs))
                stack.enter_context(progress.listening(stack.enter_context(Meter(self.lang)).advance))
                if self.jobs is not None:
                    from threadpoolctl import threadpool_limits

                    # polars sizes its pool once, when it is first used.
                    if "polars" not in sys.modules:
                        os.environ["POLARS_MAX_THREADS"] = str(parallel.threads())
                    stack.enter_context(threadpool_limits(parallel.threads()))
                yield
        except VoisinError as error:
            self.refuse(error.message)
        except MemoryError:
            self.refuse(msg("There is not enough memory. Use fewer rows or columns."))
        except KeyboardInterrupt:
            self.say(msg("Interrupted."))
            raise
        except Terminated:
            # After SIGHUP, the terminal is gone.
            with suppress(OSError):
                self.say(msg("Stopped by a signal. The file that was being written is left as it was."))
            raise

    @contextmanager
    def printing(self) -> Iterator[None]:
        """Enclose a write to standard output: if it fails, say so and end with status 2."""
        try:
            with printing():
                yield
        except VoisinError as error:
            self.refuse(error.message)

    def say(self, text: Text) -> None:
        """One line on standard error."""
        print(plain(render(text, self.lang)), file=sys.stderr)

    def refuse(self, reason: Text) -> NoReturn:
        self.say(msg("Error: {reason}", reason=reason))
        raise SystemExit(_MISTAKE)

    def notify(self, notices: Iterable[Notice]) -> None:
        """One line for each kind."""
        by_code: dict[str, list[Text]] = {}
        for notice in notices:
            by_code.setdefault(notice.code, []).append(notice.message)
        for messages in by_code.values():
            self.say(msg("Notice: {text}", text=joined(messages, " ")))

    def print_json(self, value: Any) -> None:
        text = json.dumps(value := _finite(value), default=repr)
        with self.printing():
            print(json.dumps(value, indent=2, default=repr) if len(text) < _LONGEST_INDENTED else text)

    def show(self, result: Any, reporting: Any, saved: Text | None = None) -> None:
        """Print a result and its notices, and then say which files were written."""
        # A result may leave some of its work until it is shown.
        with self.running():
            notices, shown = result.notices, result.to_dict(self.lang) if self.json else result.document()
        self.notify(notices)
        if self.json:
            self.print_json(shown)
        else:
            with self.printing():
                terminal.show(shown, self.lang)
        if saved:
            self.say(saved)
        if reporting and reporting.report:
            self.say(msg("Report written to {path}.", path=reporting.report))


def _finite(value: Any) -> Any:
    """JSON has neither NumPy's types nor NaN, and what is undefined is null."""
    if isinstance(value, (str, int)):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else None if math.isnan(value) else str(value)
    if isinstance(value, (list, tuple)):
        return list(map(_finite, value))
    if isinstance(value, Mapping):
        return {str(key): _finite(item) for key, item in value.items()}
    return _finite(value.tolist()) if hasattr(value, "tolist") else value


class Meter:
    """Progress on standard error. Quick work shows none."""

    def __init__(self, lang: Language | None) -> None:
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


class _Deferred(ModuleType):
    """Stands in for a module, and imports it when one of its names is first used."""

    def __init__(self, spec: ModuleSpec) -> None:
        super().__init__(spec.name)
        # ``find_spec`` answers from ``sys.modules``, and refuses a module that has no spec.
        self.__spec__ = spec

    def __getattr__(self, name: str) -> Any:
        self.withdraw()
        return getattr(importlib.import_module(self.__name__), name)

    def withdraw(self) -> None:
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]


def import_scikit_learn() -> None:
    """Most of a command's start. The stand-ins stay with scikit-learn: later imports get the real modules."""
    pending = (name for name in _DEFERRED if name not in sys.modules)
    stand_ins = [_Deferred(spec) for spec in map(importlib.util.find_spec, pending) if spec]
    sys.modules.update({module.__name__: module for module in stand_ins})
    try:
        importlib.import_module("sklearn")
    finally:
        for module in stand_ins:
            module.withdraw()
