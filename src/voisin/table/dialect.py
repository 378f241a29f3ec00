"""What separates the cells of a text file."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from voisin.errors import VoisinError
from voisin.locale import msg
from voisin.table.numerals import read_numeral
from voisin.table.spellings import NO_VALUE

SEP_LINE = re.compile(r'"?sep=(.)"?[,;\t ]*\n', re.IGNORECASE)

_DELIMITERS = ",;\t|"
_SNIFFED_LINES = 40
_SNIFFED_SIZE = 6_000
_MARKUP = re.compile(r"\s*<(?:\?xml|!doctype|html|head|meta|style|table)[\s>]", re.IGNORECASE)
_QUOTED = re.compile(r'"[^"]*"')


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    escape: str | None = None

    def is_plain(self) -> bool:
        """Whether one byte separates the cells, and only doubling escapes a quote."""
        return not self.escape and self.delimiter != " " and self.delimiter.isascii()

    def reader(self, lines: Iterable[str], *, strict: bool = False) -> Any:
        if self.delimiter == " ":
            lines = (line.rstrip(" \n") + "\n" for line in lines)
        return csv.reader(
            lines, delimiter=self.delimiter, escapechar=self.escape, skipinitialspace=True, strict=strict
        )


def find_dialect(lines: Sequence[str], file: str, delimiter: str | None) -> Dialect:
    lines = [line for line in lines if line.strip()][:_SNIFFED_LINES]
    if lines and _MARKUP.match(lines[0]):
        # Many sites export this under the name .xls, and a failed download leaves it too.
        raise VoisinError(
            msg(
                '"{file}" is a web page or XML. Open it in a spreadsheet, and save it as xlsx or CSV.',
                file=file,
            )
        )
    sample = "".join(lines)[:_SNIFFED_SIZE].replace("\0", "")
    sample = sample[: sample.rfind("\n") + 1] or sample
    bare = [_QUOTED.sub("", line) for line in lines]
    if not delimiter and _is_one_column_of_numbers(bare):
        return Dialect(";")
    choices = delimiter or _DELIMITERS + " " * _may_be_spaced(bare)
    # Each choice costs two passes over the sample, even one that is not in it.
    choices = "".join(filter(sample.__contains__, choices))
    dialect = Dialect(delimiter or ",")
    # R's write.table puts a backslash before a quote, where others double it.
    backslashes = '\\"' in sample
    # Where there is nothing to choose between, the sniffer's import, a tenth of a second, is spared.
    if backslashes or choices not in ("", dialect.delimiter):
        import clevercsv

        if found := clevercsv.Sniffer().sniff(sample, delimiters=choices or dialect.delimiter):
            escape = "\\" if backslashes and found.escapechar == "\\" else None
            dialect = Dialect(delimiter or found.delimiter or ",", escape)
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


def _is_one_column_of_numbers(lines: Sequence[str]) -> bool:
    """Under a name with no comma, 1,5 is a number and not two cells."""
    cells = [line.strip() for line in lines[1:]]
    numbers = all(cell.lower() in NO_VALUE or read_numeral(cell) for cell in cells)
    return numbers and any("," in cell for cell in cells) and set(lines[0]).isdisjoint(_DELIMITERS)


def _may_be_spaced(lines: Sequence[str]) -> bool:
    """Spaces are everywhere in text, so they separate cells only where every line has them."""
    if not lines or not set(lines[0]).isdisjoint(_DELIMITERS):
        return False
    # R's header for a single column is one quoted name.
    return all(" " in line for line in lines[not lines[0].strip() :])
