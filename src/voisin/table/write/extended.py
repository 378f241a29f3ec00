"""A table with new columns beside it, ready to be written."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from voisin.locale import msg
from voisin.notices import Notice
from voisin.table.cells import Cells
from voisin.table.column import name_key
from voisin.table.read.frames import cells_of
from voisin.table.table import Table


@dataclass(frozen=True)
class Extended:
    table: Table
    added: Mapping[str, Any]
    # The values of the table's own columns that are known to be numbers, for a format that has types.
    numbers: Mapping[str, Any] = field(default_factory=dict)

    def columns(self) -> dict[str, Cells]:
        """The table's cells as they were written, then the new ones."""
        row_names = self.table.row_names
        first = {} if row_names is None else {self._free_names(["rownames"])[0]: row_names}
        added = zip(self._free_names(list(self.added)), map(cells_of, self.added.values()), strict=True)
        return first | self.table.cells | dict(added)

    def renamings(self) -> list[Notice]:
        pairs = zip(self.added, self._free_names(list(self.added)), strict=True)
        return [
            Notice(
                "column-renamed",
                msg(
                    'The table already has a column "{name}", so the new one is "{new}".', name=name, new=new
                ),
            )
            for name, new in pairs
            if name != new
        ]

    def decimal_mark(self) -> str:
        """The mark that the table's own numbers use."""
        habits = self.table.habits
        return self.table.reading.decimal or habits.decimal_mark() or habits.usual_mark

    def _free_names(self, names: list[str]) -> list[str]:
        taken, free = set(map(name_key, self.table.names)), []
        for name in names:
            new, number = name, 1
            while name_key(new) in taken:
                number += 1
                new = f"{name} ({number})"
            free.append(new)
        return free
