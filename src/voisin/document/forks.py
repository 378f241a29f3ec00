"""Vega and Typst work on threads of their own. A fork loses those, and its child would wait for ever."""

from __future__ import annotations

import functools
import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from typing import ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_ANSWER = "import pickle, sys; pickle.dump(pickle.load(sys.stdin.buffer)(), sys.stdout.buffer)"
_first_to_render = functools.cache(os.getpid)


def fork_safe(render: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """In the child of a process that has already rendered, a fresh interpreter does the work."""

    @functools.wraps(render)
    def guarded(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        if _first_to_render() == os.getpid():
            return render(*args, **kwargs)
        call = pickle.dumps(functools.partial(guarded, *args, **kwargs))
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
        answer = subprocess.check_output([sys.executable, "-P", "-c", _ANSWER], input=call, env=environment)
        result: Result = pickle.loads(answer)
        return result

    return guarded
