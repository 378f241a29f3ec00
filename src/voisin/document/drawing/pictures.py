"""Charts drawn as SVG or PNG, by Vega, with no browser and no network."""

from __future__ import annotations

import functools
import hashlib
import os
import pickle
import re
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import ParamSpec, TypeVar

import vl_convert

from voisin.document.charts import Chart
from voisin.document.drawing.vega import Plot, Spec, specification
from voisin.document.text import shorten, wrap, written
from voisin.errors import VoisinError
from voisin.locale import Language, msg
from voisin.table.write.files import replacing

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_ANSWER = "import pickle, sys; pickle.dump(pickle.load(sys.stdin.buffer)(), sys.stdout.buffer)"
_first_to_render = functools.cache(os.getpid)

_TAG = re.compile(r"<[^>]+>")
_FINE_DIGITS = re.compile(r"(?<=\d\.\d\d)\d+")
_CLASSES = re.compile(r' (?:class|pointer-events|role|aria-[a-z]+)="[^"]*"')
_NAME = re.compile(r'(?<= id=")|(?<=url\(#)')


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


def svg(spec: Spec) -> str:
    drawn = vl_convert.vega_to_svg(spec)
    # Pictures share a page, and Vega gives the same names to the clips and gradients of each.
    prefix = "c" + hashlib.sha256(drawn.encode()).hexdigest()[:8]
    return _TAG.sub(lambda tag: _NAME.sub(prefix, _CLASSES.sub("", _FINE_DIGITS.sub("", tag[0]))), drawn)


@fork_safe
def titled_svg(chart: Chart, lang: Language) -> str:
    """A picture that stands alone, outside a report."""
    spec = specification(Plot.of(chart, lang))
    room = max(30, spec["width"] // 7)
    return svg(spec | {"title": {"text": wrap(shorten(written(chart.title, lang), 2 * room), room)}})


def save(chart: Chart, path: str | os.PathLike[str], lang: Language) -> None:
    suffix = Path(path).suffix.lower()
    if suffix not in (".svg", ".png"):
        raise VoisinError(
            msg('A chart cannot be saved as "{path}". End the name with .svg or .png.', path=os.fspath(path))
        )
    picture = titled_svg(chart, lang)
    with replacing(path) as draft:
        draft.write_bytes(picture.encode() if suffix == ".svg" else vl_convert.svg_to_png(picture, scale=3))
