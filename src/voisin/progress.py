"""Long work says how far it is; whoever listens decides how to show that."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from voisin.locale import Message

# Called with the task, the steps just done, and the steps in all: None when that is unknown.
Listener = Callable[[Message, int, int | None], None]

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


def advance(task: Message, steps: int = 1, total: int | None = None) -> None:
    listener = _listener.get()
    if listener is not None:
        listener(task, steps, total)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
