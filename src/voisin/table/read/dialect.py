"""The encoding of a text file, and what separates its cells."""

from __future__ import annotations

import codecs
import csv
import itertools
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from voisin.errors import VoisinError
from voisin.locale import msg
from voisin.table.read.sources import Chunks, Source
from voisin.table.types.parsing import read_numeral
from voisin.table.types.spellings import NO_VALUE

SEP_LINE = re.compile(r'"?sep=(.)"?[,;\t ]*\n', re.IGNORECASE)

_DELIMITERS = ",;\t|"
_SNIFFED_LINES = 40
_SNIFFED_SIZE = 6_000
_MARKUP = re.compile(r"\s*<(?:\?xml|!doctype|html|head|meta|style|table)[\s>]", re.IGNORECASE)
_QUOTED = re.compile(r'"[^"]*"')

_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
_PIECE = 1 << 18
_PIECES_SHOWN = 4
# A small accented letter in UTF-8. As cp1252 it would be a pair such as "Ã©", which nobody types.
_UTF8_LETTER = re.compile(rb"\xc3[\xa1-\xba\xbc]")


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


def find_encoding(source: Source) -> str:
    """Judged from the whole file, less its stretches of plain ASCII, which say nothing about it."""
    import chardet

    pieces = (piece for piece, _ in source.chunks(_PIECE, _PIECE))
    telling = (piece for piece in pieces if not piece.isascii() or b"\0" in piece)
    sample = b"".join(itertools.islice(telling, _PIECES_SHOWN))
    found = chardet.detect(sample, include_encodings=_ENCODINGS, max_bytes=_PIECES_SHOWN * _PIECE)["encoding"]
    if found is None:
        raise VoisinError(
            msg(
                '"{file}" is not text, a workbook or a Parquet file. Save the table as CSV or xlsx. '
                "If it is text, name its encoding with --encoding.",
                file=source.name,
            )
        )
    if found.lower() in ("cp1252", "windows-1252") and (letter := _UTF8_LETTER.search(sample)):
        raise VoisinError(
            msg(
                '"{file}" mixes UTF-8 and cp1252, as when two files are joined, so "{letter}" would be read '
                'as "{garbled}". Save its parts in one encoding, or accept that with --encoding cp1252.',
                file=source.name,
                letter=letter[0].decode(),
                garbled=letter[0].decode("cp1252"),
            )
        )
    return "utf-8" if found == "ascii" else found


def as_utf8(chunks: Chunks, encoding: str) -> Chunks:
    """With no byte-order mark. UTF-8 is passed on unchecked, since whatever splits it will decode it."""
    codec = codecs.lookup(encoding)
    decoder, mark = codec.incrementaldecoder(), codecs.BOM_UTF8
    for chunk, last in chunks:
        text = chunk if codec.name in ("utf-8", "utf-8-sig") else decoder.decode(chunk, last).encode()
        yield text.removeprefix(mark), last
        mark = b""


def undecodable(file: str, encoding: str) -> VoisinError:
    return VoisinError(
        msg(
            '"{file}" is not {encoding} text throughout. Name its encoding with --encoding, '
            "such as cp1252 for a file from Excel.",
            file=file,
            encoding=encoding,
        )
    )
