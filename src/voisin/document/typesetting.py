"""All that Typst makes: PDFs, and charts as PNG. It needs no network and no other program."""

from __future__ import annotations

import functools
import json
import os
import pickle
import subprocess
import sys
from importlib import resources
from pathlib import Path
from typing import Any

from voisin.document.charts import Chart
from voisin.document.drawing.plot import titled_picture
from voisin.errors import VoisinError
from voisin.locale import Language, msg
from voisin.table.write.files import replacing

_ANSWER = "import pickle, sys; sys.stdout.buffer.write(pickle.load(sys.stdin.buffer)())"
_first_to_typeset = functools.cache(os.getpid)
_PICTURE = b'#set page(width: auto, height: auto, margin: 0pt)\n#image(bytes(sys.inputs.svg), format: "svg")'
# Three for each pixel of the SVG.
_PIXELS_PER_INCH = 288


def typeset_report(layout: dict[str, Any]) -> bytes:
    """Text reaches the template as JSON, so none is read as markup."""
    template = (resources.files("voisin.document") / "templates" / "report.typ").read_bytes()
    return _typeset(template, sys_inputs={"document": json.dumps(layout)})


def save_chart(chart: Chart, path: str | os.PathLike[str], lang: Language) -> None:
    suffix = Path(path).suffix.lower()
    if suffix not in (".svg", ".png"):
        raise VoisinError(
            msg('A chart cannot be saved as "{path}". End the name with .svg or .png.', path=os.fspath(path))
        )
    svg = titled_picture(chart, lang).svg
    with replacing(path) as draft:
        if suffix == ".svg":
            draft.write_bytes(svg.encode())
        else:
            draft.write_bytes(_typeset(_PICTURE, sys_inputs={"svg": svg}, format="png", ppi=_PIXELS_PER_INCH))


def _typeset(source: bytes, **options: Any) -> bytes:
    """Typst's threads do not survive a fork, so in a child of a process that used it, a new Python does."""
    if _first_to_typeset() == os.getpid():
        import typst

        return bytes(typst.compile(source, **options))
    call = pickle.dumps(functools.partial(_typeset, source, **options))
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    return subprocess.check_output([sys.executable, "-P", "-c", _ANSWER], input=call, env=environment)
