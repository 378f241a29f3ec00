"""The reading options, which every command that takes a table shares."""

from __future__ import annotations

import dataclasses
from typing import Annotated, Any

from cyclopts import Group, Parameter

from voisin.cli.mistakes import refuse_fractions
from voisin.table.options import Reading

_GROUP = Group("Reading the table", sort_key=100, validator=refuse_fractions)

ReadingOptions = Annotated[Reading | None, Parameter(name="*", group=_GROUP, negative=(), show_default=False)]


def keywords(reading: Reading | None) -> dict[str, Any]:
    """The options as keywords of ``read_table``."""
    return {} if reading is None else dataclasses.asdict(reading)
