"""The one way in for a table."""

from __future__ import annotations

import csv
import dataclasses
import gzip
import hashlib
import io
import os
import sys
from pathlib import Path
from typing import Any

from voisin.table.cells import TextCells
from voisin.table.frames import frame_cells
from voisin.table.options import Reading
from voisin.table.table import Table

_DEFAULTS = Reading()


def read_table(source: Any, reading: Reading | None = None, **options: Any) -> Table:
    """Read a file, standard input ("-"), a frame, a dict or a list of dicts."""
    if isinstance(source, Table):
        return source
    reading = dataclasses.replace(reading or _DEFAULTS, **options) if options else reading or _DEFAULTS
    if not isinstance(source, str | os.PathLike):
        return Table(dict(zip(*frame_cells(source), strict=True)), reading)
    raw = sys.stdin.buffer.read() if source == "-" else Path(source).read_bytes()
    text = (gzip.decompress(raw) if raw.startswith(b"\x1f\x8b") else raw).decode()
    columns = {cells[0]: TextCells(cells[1:]) for cells in zip(*csv.reader(io.StringIO(text)), strict=True)}
    return Table(columns, reading, source=Path(source).name, digest=lambda: hashlib.sha256(raw).hexdigest())
