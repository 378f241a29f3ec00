"""Reads delimited text, a block of lines at a time.

The csv module defines how lines are split. A large block in which every quote and row is regular
goes to polars instead, which is far faster but pads short rows and misreads stray quotes in silence.
"""

from __future__ import annotations

import contextlib
import csv
import functools
import io
import itertools
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

from voisin import parallel
from voisin.errors import VoisinError
from voisin.locale import msg
from voisin.table.cells import TextCells
from voisin.table.options import LONGEST_CELL, Reading, check_line
from voisin.table.read.blocks import Block, from_rows, join
from voisin.table.read.dialect import SEP_LINE, as_utf8, find_dialect, find_encoding, undecodable
from voisin.table.read.layout import HEAD_ROWS, Row, find_layout
from voisin.table.read.sources import Source

if TYPE_CHECKING:
    from voisin.table.read.records import Splitter, Survey

# Below this, the csv module has finished before polars is imported.
SMALL_FILE = 1_000_000
STREAMED_BLOCK = 1_500_000
HELD_BLOCK = 8_000_000
# The first and last blocks of a held file are split more than once, so they are short.
HELD_ENDS = SMALL_FILE // 2

_PIECE = 1_000_000
_HEAD_CHUNK = 1 << 16
_HEAD_CELLS = 30_000
_FEWEST_HEAD_ROWS = 8
_HELD_AT_ONCE = 8

# Some whole records: the work that is left to make them a block, and whether they end the file.
_Stretch = tuple[Callable[[], Block], bool]


class DelimitedFile:
    def __init__(self, source: Source, reading: Reading) -> None:
        self._source, self._reading = source, reading
        self.encoding = reading.encoding or find_encoding(source)
        with self._decoding():
            self._find_layout()

    def blocks(self, *, held: bool) -> Iterator[tuple[Block, bool]]:
        """Each block, and whether it is the last. While some are split, the next are read and surveyed."""
        stretches = self._stretches(held)
        with self._decoding():
            # The first block, alone, shows how to split the others.
            ready = [next(stretches)]
            while ready:
                splits, lasts = zip(*ready, strict=True)
                # Few at first, so that splitting starts soon; then more, so that threads seldom wait.
                count = min(2 * len(ready), _HELD_AT_ONCE) if held else 1
                upcoming: Callable[[], Any] = functools.partial(list, itertools.islice(stretches, count))
                blocks = parallel.run(operator.call, splits if lasts[-1] else [upcoming, *splits])
                ready = [] if lasts[-1] else blocks.pop(0)
                yield from zip(blocks, lasts, strict=True)

    @contextlib.contextmanager
    def _decoding(self) -> Iterator[None]:
        try:
            yield
        except UnicodeError as error:
            raise undecodable(self._source.name, self.encoding) from error

    def _find_layout(self) -> None:
        name, reading = self._source.name, self._reading
        written, kept = itertools.tee(self._top_lines())
        lines = (line.rstrip(b"\r\n").decode() + "\n" for line in written)
        top = list(itertools.islice(lines, HEAD_ROWS // 4))
        declared = SEP_LINE.fullmatch(top[0]) if top else None
        skipped = bool(declared)
        self.dialect = find_dialect(top[skipped:], name, reading.delimiter or (declared and declared[1]))
        head, ends, cells_seen = [], {0: int(skipped)}, 0
        for cells, start, end in self._records(itertools.chain(top[skipped:], lines), 1 + skipped):
            head.append(Row(start, cells))
            ends[start] = end
            cells_seen += len(cells)
            count = len(head) - (reading.header or 0)
            if count >= HEAD_ROWS or (count >= _FEWEST_HEAD_ROWS and cells_seen > _HEAD_CELLS):
                break
        # Between commas, one cell too many is more often a decimal comma, unless R's quotes are there.
        shifted = self.dialect.delimiter != "," or all(line.startswith('"') for line in top[:2])
        self.layout = find_layout(head, name, reading, shifted=shifted)
        self._lines_above = ends[self.layout.last_line]
        self._bytes_above = sum(map(len, itertools.islice(kept, self._lines_above)))

    def _top_lines(self) -> Iterator[bytes]:
        rest = b""
        for chunk, last in as_utf8(self._source.chunks(_HEAD_CHUNK, _HEAD_CHUNK), self.encoding):
            lines = (rest + chunk).splitlines(keepends=True)
            check_line(self._source.name, max(map(len, lines), default=0))
            rest = lines.pop() if lines and not last else b""
            yield from lines

    def _stretches(self, held: bool) -> Iterator[_Stretch]:
        # Each block costs some work for each column, which a wide table spreads over more text.
        size = max(HELD_BLOCK * held, STREAMED_BLOCK * min(10, 1 + len(self.layout.names) // 100))
        chunks = as_utf8(self._source.chunks(HELD_ENDS if held else STREAMED_BLOCK, size), self.encoding)
        rest, above, line, splitter = b"", self._bytes_above, self._lines_above + 1, None
        for chunk, last in chunks:
            if not splitter and self.dialect.is_plain() and (not last or len(chunk) >= SMALL_FILE):
                splitter = self._splitter(held)
            chunk, above = chunk[above:], max(0, above - len(chunk))
            if splitter and (surveyed := splitter.surveyed(rest, chunk, last=last)):
                text, found, rest = surveyed
                split = functools.partial(self._split_regular, splitter, text, found, line)
                line += found.lines()
            else:
                pieces, line, rest = self._split_in_pieces(rest + chunk, line, last=last)
                split = functools.partial(join, pieces)
            check_line(self._source.name, len(rest))
            yield split, last

    def _splitter(self, held: bool) -> Splitter:
        from voisin.table.read.records import Plans, Splitter

        # A streamed table is copied to the output, so its numbers are wanted as text too.
        plans = Plans(self.dialect.delimiter, self._reading) if held else None
        return Splitter(self.dialect.delimiter, self.layout, plans)

    def _split_regular(self, splitter: Splitter, text: bytes, found: Survey, line: int) -> Block:
        block = splitter.split(text, found, line)
        return join(self._split_in_pieces(text, line, last=True)[0]) if block is None else block

    def _split_in_pieces(self, data: bytes, line: int, *, last: bool) -> tuple[list[Block], int, bytes]:
        """Python's lists take fifty times the room of their text, so only one piece is held as lists."""
        blocks, rest = [], b""
        for start, stop in parallel.blocks(len(data), _PIECE) or [(0, 0)]:
            block, line, rest = self._split(rest + data[start:stop], line, last=last and stop == len(data))
            blocks.append(block if len(data) <= _PIECE else block.packed())
        return blocks, line, rest

    def _split(self, data: bytes, first: int, *, last: bool) -> tuple[Block, int, bytes]:
        """The whole records, the line that follows them, and the text from that line on."""
        raw = data.splitlines(keepends=True)
        check_line(self._source.name, max(map(len, raw), default=0))
        whole = data if last or not raw else data[: -len(raw[-1])]
        lines = io.StringIO(whole.decode(), newline=None).readlines()
        if lines and not lines[-1].endswith("\n"):
            lines[-1] += "\n"
        records = list(self._records(lines, first))
        # The last record may go on in the next block.
        count = len(lines) if last or not records else records.pop()[1] - first
        # A cell over several lines must close properly, or a stray quote has swallowed rows.
        for cells, start, end in records if len(records) < count else records[-1:]:
            if end > start or (cells and cells[-1].endswith("\n")):
                list(self._records(lines[start - first : end - first + 1], start, strict=True))
        block = from_rows([r[0] for r in records], [r[1] for r in records], self.layout, TextCells)
        return block, first + count, b"".join(raw[count:])

    def _records(
        self, lines: Iterable[str], first: int, *, strict: bool = False
    ) -> Iterator[tuple[list[str], int, int]]:
        """The cells of each record, and the lines on which it starts and ends."""
        reader = self.dialect.reader(lines, strict=strict)
        start = first
        try:
            for cells in reader:
                following = first + reader.line_num
                yield cells, start, following - 1
                start = following
        except csv.Error as error:
            raise _malformed(self._source.name, start, too_long="limit" in str(error)) from error


def _malformed(file: str, line: int, *, too_long: bool) -> VoisinError:
    if too_long:
        return VoisinError(
            msg(
                'Line {line} of "{file}" has a cell of more than {limit} characters. '
                "Shorten it, or look for a quotation mark that is never closed.",
                line=str(line),
                file=file,
                limit=LONGEST_CELL,
            )
        )
    return VoisinError(
        msg(
            'Line {line} of "{file}" opens a quotation mark that is not closed at the end of a cell. '
            "Close it or remove it.",
            line=str(line),
            file=file,
        )
    )
