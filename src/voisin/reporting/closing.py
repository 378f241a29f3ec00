"""The sections that end any report: the notices, and what it takes to get the same result again."""

from __future__ import annotations

import platform
from collections.abc import Sequence
from importlib import metadata
from typing import TYPE_CHECKING

from voisin import __version__
from voisin.document.blocks import Bullets, Code, Facts, Section
from voisin.locale import Text, msg
from voisin.notices import Notice

if TYPE_CHECKING:
    from voisin.table.table import Table

_LIBRARIES = ("numpy", "scipy", "numba", "scikit-learn")


def notices_section(notices: Sequence[Notice]) -> Section:
    listed = [Bullets([notice.message for notice in notices])] if notices else []
    return Section(msg("Notices"), listed, aside=True)


def repeating_section(table: Table, command: str | None, seed: int) -> Section:
    versions = [f"voisin {__version__}", f"Python {platform.python_version()}"]
    versions += [f"{name} {metadata.version(name)}" for name in _LIBRARIES]
    pairs: list[tuple[Text, Text]] = [
        (msg("Seed"), str(seed)),
        (msg("SHA-256 of the data"), table.checksum),
        (msg("Versions"), ", ".join(versions)),
    ]
    return Section(msg("Repeating the study"), [*([Code([command])] if command else []), Facts(pairs)])
