"""Reads delimited text, a block of lines at a time.

The csv module defines how lines are split. A large block in which every quote and row is regular
goes to polars instead, which is far faster but pads short rows and misreads stray quotes in silence.
"""

from __future__ import annotations

import csv
import io
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from voisin.errors import VoisinError
from voisin.locale import msg
from voisin.table.blocks import Block, from_rows
from voisin.table.cells import TextCells
from voisin.table.layout import HEAD_ROWS, Layout, Row, find_layout
from voisin.table.limits import LONGEST_CELL, LONGEST_LINE
from voisin.table.options import Reading
from voisin.table.sources import Source

BLOCK_SIZE = 4_000_000
# Below this, the csv module has finished before polars is imported.
SMALL_FILE = 1_000_000

_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
_DELIMITERS = ",;\t|"
_SNIFFED_LINES = 40
_SNIFFED_SIZE = 8_000
_HEAD_SIZE = 1_000_000
_SEP_LINE = re.compile(r'"?sep=(.)"?[,;\t ]*\n', re.IGNORECASE)
_QUOTED = re.compile(r'"[^"]*"')


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    escape: str | None = None

    def reader(self, lines: Any, *, strict: bool = False) -> Any:
        return csv.reader(
            lines, delimiter=self.delimiter, escapechar=self.escape, skipinitialspace=True, strict=strict
        )


class DelimitedFile:
    def __init__(self, source: Source, reading: Reading, *, held: bool) -> None:
        self.name = source.name
        self.encoding = reading.encoding or _encoding(source, held)
        self._chunks = self._read(io.TextIOWrapper(source.content, self.encoding))
        text, self.finished = next(self._chunks)
        text = text.removeprefix("\ufeff")
        declared = _SEP_LINE.match(text)
        if declared:
            text = "\n" + text[declared.end() :]
        self.dialect = _dialect(text, reading.delimiter or (declared[1] if declared else None))
        head, ends = self._head(text, HEAD_ROWS + (reading.header or 0))
        if not reading.delimiter and not declared:
            self._check_delimiter(text)
        # Between commas, one cell too many is more often a decimal comma, unless R's quotes are there.
        shifted = self.dialect.delimiter != "," or (text.startswith('"') and '\n"' in text[:_HEAD_SIZE])
        self.layout: Layout = find_layout(head, self.name, reading, shifted=shifted)
        above = ends.get(self.layout.last_line, 0)
        self._small = self.finished and len(text) < SMALL_FILE
        self._text, self._line = text.split("\n", above)[-1], above + 1

    def blocks(self) -> Iterator[Block]:
        text, self._text = self._text, ""
        while True:
            block, used = (None if self._small else self._split_regular(text)) or self._split(text)
            yield block
            if self.finished:
                return
            self._line += used[0]
            more, self.finished = next(self._chunks)
            text = used[1] + more

    def _read(self, stream: io.TextIOWrapper) -> Iterator[tuple[str, bool]]:
        """Runs of whole lines, each with whether it is the last."""
        try:
            text = stream.read(BLOCK_SIZE)
            while True:
                rest = stream.readline(LONGEST_LINE)
                if len(rest) == LONGEST_LINE:
                    raise VoisinError(
                        msg(
                            '"{file}" has a line of more than {limit} characters. Check that it is a table.',
                            file=self.name,
                            limit=LONGEST_LINE,
                        )
                    )
                text, following = text + rest, stream.read(BLOCK_SIZE)
                if len(following) < BLOCK_SIZE:
                    # The end goes with the block before it, so that a footer is never cut from its table.
                    text += following
                    yield (text if text.endswith("\n") else text + "\n"), True
                    return
                yield text, False
                text = following
        except UnicodeError as error:
            raise VoisinError(
                msg(
                    '"{file}" is not {encoding} text throughout. Name its encoding with --encoding, '
                    "such as cp1252 for a file from Excel.",
                    file=self.name,
                    encoding=self.encoding,
                )
            ) from error

    def _head(self, text: str, count: int) -> tuple[list[Row], dict[int, int]]:
        """The top rows, and for the line on which each starts, the line on which it ends."""
        rows, ends, size = [], {}, 0
        for cells, start, end in self._records(_lines(text), 1):
            if cells:
                rows.append(Row(start, cells))
                ends[start] = end
            size += len(cells)
            if len(rows) >= count or (size > _HEAD_SIZE // 10 and len(rows) > count - HEAD_ROWS + 8):
                break
        return rows, ends

    def _records(
        self, lines: Any, first: int, *, strict: bool = False
    ) -> Iterator[tuple[list[str], int, int]]:
        reader = self.dialect.reader(lines, strict=strict)
        start = first
        try:
            for cells in reader:
                yield cells, start, first + reader.line_num - 1
                start = first + reader.line_num
        except csv.Error as error:
            raise self._malformed(start, too_long="limit" in str(error)) from error

    def _split(self, text: str) -> tuple[Block, tuple[int, str]]:
        """The rows, then the number of lines that they take and the text left for the next block."""
        lines = io.StringIO(text).readlines()
        if self.dialect.delimiter == " ":
            lines = [line.rstrip(" \n") + "\n" for line in lines]
        records = list(self._records(lines, self._line))
        # The last record may go on in the next block.
        count = len(lines) if self.finished or not records else records.pop()[1] - self._line
        if len(records) < count:
            # A cell over several lines must close properly, or a stray quote has swallowed rows.
            for _, start, end in records:
                if end > start:
                    list(self._records(lines[start - self._line : end - self._line + 1], start, strict=True))
        block = from_rows([r[0] for r in records], [r[1] for r in records], self.layout, TextCells)
        return block, (count, "".join(lines[count:]))

    def _split_regular(self, text: str) -> tuple[Block, tuple[int, str]] | None:
        from voisin.table.regular import split_regular

        if self.dialect.escape or self.dialect.delimiter == " " or not self.dialect.delimiter.isascii():
            return None
        found = split_regular(text, self.dialect.delimiter, self.layout, self._line)
        return None if found is None or (self.finished and found[1][1]) else found

    def _check_delimiter(self, text: str) -> None:
        """Refuse a file whose lines would split evenly on semicolons too, as 1,5;2,5 does."""
        lines = [_QUOTED.sub("", line) for line in itertools.islice(_lines(text), _SNIFFED_LINES)]
        counts = {line.count(";") for line in lines if line.strip()}
        if self.dialect.delimiter == "," and len(counts) == 1 and counts != {0}:
            raise VoisinError(
                msg(
                    'The cells of "{file}" may be separated by commas or by semicolons. '
                    "Say which with --delimiter comma or --delimiter semicolon.",
                    file=self.name,
                )
            )

    def _malformed(self, line: int, *, too_long: bool) -> VoisinError:
        if too_long:
            return VoisinError(
                msg(
                    'Line {line} of "{file}" has a cell of more than {limit} characters. '
                    "Shorten it, or look for a quotation mark that is never closed.",
                    line=str(line),
                    file=self.name,
                    limit=LONGEST_CELL,
                )
            )
        return VoisinError(
            msg(
                'Line {line} of "{file}" opens a quotation mark that is not closed at the end of a cell. '
                "Close it or remove it.",
                line=str(line),
                file=self.name,
            )
        )


def _lines(text: str) -> Iterator[str]:
    return (match[0] for match in re.finditer(".*\n", text))


def _encoding(source: Source, held: bool) -> str:
    import chardet

    sample = source.content.read(-1 if held else 4 * BLOCK_SIZE)
    source.content.seek(0)
    found = chardet.detect(sample, include_encodings=_ENCODINGS, max_bytes=len(sample) or 1)["encoding"]
    if found is None:
        raise VoisinError(
            msg(
                '"{file}" is not text, a workbook or a Parquet file. Save the table as CSV or xlsx. '
                "If it is text, name its encoding with --encoding.",
                file=source.name,
            )
        )
    return "utf-8" if found == "ascii" else found


def _dialect(text: str, delimiter: str | None) -> Dialect:
    import clevercsv

    sample = "".join(itertools.islice(_lines(text.lstrip()), _SNIFFED_LINES))[:_SNIFFED_SIZE]
    sample = sample[: sample.rfind("\n") + 1] or sample
    # Spaces are everywhere in text, so they separate cells only where the first line has nothing else.
    top = _QUOTED.sub("", sample.partition("\n")[0])
    choices = delimiter or _DELIMITERS + " " * set(top).isdisjoint(_DELIMITERS)
    found = clevercsv.Sniffer().sniff(sample.replace("\0", ""), delimiters=choices) if sample else None
    # R's write.table puts a backslash before a quote, where others double it.
    escape = "\\" if found and found.escapechar == "\\" and '\\"' in sample else None
    return Dialect(delimiter or (found and found.delimiter) or ",", escape)
