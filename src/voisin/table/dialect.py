"""What separates the cells of a text file."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from voisin.errors import VoisinError
from voisin.locale import msg

SEP_LINE = re.compile(r'"?sep=(.)"?[,;\t ]*\n', re.IGNORECASE)

_DELIMITERS = ",;\t|"
_SNIFFED_LINES = 40
_SNIFFED_SIZE = 6_000
_QUOTED = re.compile(r'"[^"]*"')


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    escape: str | None = None

    def reader(self, lines: Iterable[str], *, strict: bool = False) -> Any:
        if self.delimiter == " ":
            lines = (line.rstrip(" \n") + "\n" for line in lines)
        return csv.reader(
            lines, delimiter=self.delimiter, escapechar=self.escape, skipinitialspace=True, strict=strict
        )


def find_dialect(lines: Sequence[str], file: str, delimiter: str | None) -> Dialect:
    import clevercsv

    lines = [line for line in lines if line.strip()][:_SNIFFED_LINES]
    sample = "".join(lines)[:_SNIFFED_SIZE].replace("\0", "")
    sample = sample[: sample.rfind("\n") + 1] or sample
    bare = [_QUOTED.sub("", line) for line in lines]
    # Spaces are everywhere in text, so they separate cells only where the first line has nothing else.
    spaced = all(set(line).isdisjoint(_DELIMITERS) for line in bare[:1])
    found = sample and clevercsv.Sniffer().sniff(sample, delimiters=delimiter or _DELIMITERS + " " * spaced)
    # R's write.table puts a backslash before a quote, where others double it.
    escape = "\\" if found and found.escapechar == "\\" and '\\"' in sample else None
    dialect = Dialect(delimiter or (found and found.delimiter) or ",", escape)
    semicolons = {line.count(";") for line in bare}
    if not delimiter and dialect.delimiter == "," and len(semicolons) == 1 and semicolons != {0}:
        raise VoisinError(
            msg(
                'The cells of "{file}" may be separated by commas or by semicolons. '
                "Say which with --delimiter comma or --delimiter semicolon.",
                file=file,
            )
        )
    return dialect
