"""Reads delimited text, a block of lines at a time.

The csv module defines how lines are split. A large block in which every quote and row is regular
goes to polars instead, which is far faster but pads short rows and misreads stray quotes in silence.
"""

from __future__ import annotations

import codecs
import contextlib
import csv
import itertools
import re
from collections.abc import Iterable, Iterator

from voisin.errors import VoisinError
from voisin.locale import msg
from voisin.table.blocks import Block, Split, from_rows, join
from voisin.table.cells import TextCells
from voisin.table.decoding import SAMPLE_SIZE, as_utf8, find_encoding, undecodable
from voisin.table.dialect import SEP_LINE, find_dialect
from voisin.table.layout import HEAD_ROWS, Row, find_layout
from voisin.table.limits import LONGEST_CELL, LONGEST_LINE
from voisin.table.options import Reading
from voisin.table.sources import Content, Source

BLOCK_SIZE = 1_500_000
# Below this, the csv module has finished before polars is imported.
SMALL_FILE = 1_000_000

_PIECE = 1_000_000
_HEAD_CELLS = 30_000
_FEWEST_HEAD_ROWS = 8
_LINE = re.compile(rb"[^\r\n]*(?:\r\n?|\n|\Z)")


class DelimitedFile:
    def __init__(self, source: Source, reading: Reading, *, held: bool) -> None:
        self.name = source.name
        data = source.whole() if held else source.read(SAMPLE_SIZE)
        self.encoding = reading.encoding or find_encoding(data[:SAMPLE_SIZE], self.name)
        self.finished = False
        self._held, self._stream = held, source.content
        with self._decoding():
            pieces = as_utf8(iter([data]), self.encoding)
            self._data: Content = next(pieces, b"")
            if held:
                # Fails if the file ends within a character, as a stream's sample may.
                next(pieces, None)
            self._find_layout(reading)
        self.points = not held or self._data.find(b".", 0) >= 0

    def blocks(self) -> Iterator[Block]:
        small = len(self._data) < SMALL_FILE
        whole = self._split_regular(self._data, self._start, last=True) if self._held and not small else None
        self._data = b""
        if whole:
            yield whole.block
            return
        self._stream.seek(0)
        # Each block costs some work for each column, which a wide table spreads over more text.
        size = BLOCK_SIZE * min(10, 1 + len(self.layout.names) // 100)
        chunks = as_utf8(iter(lambda: self._stream.read(size), b""), self.encoding)
        data, start = b"", self._start
        with self._decoding():
            for chunk, self.finished in _with_end(chunks):
                data, start = data + chunk[start:], max(0, start - len(chunk))
                split = None if small else self._split_regular(data, 0, last=self.finished)
                if split:
                    self._line += split.lines
                split = split or self._split_in_pieces(data)
                data = data[split.end :]
                self._check_length(len(data))
                yield split.block

    @contextlib.contextmanager
    def _decoding(self) -> Iterator[None]:
        try:
            yield
        except UnicodeError as error:
            raise undecodable(self.name, self.encoding) from error

    def _find_layout(self, reading: Reading) -> None:
        top = list(itertools.islice(self._top_lines(), HEAD_ROWS // 4))
        declared = SEP_LINE.fullmatch(top[0]) if top else None
        skipped = bool(declared)
        self.dialect = find_dialect(top[skipped:], self.name, reading.delimiter or (declared and declared[1]))
        records = self._records(itertools.islice(self._top_lines(), skipped, None), 1 + skipped)
        head, ends, cells_seen = [], {0: int(skipped)}, 0
        for cells, start, end in records:
            head.append(Row(start, cells))
            ends[start] = end
            cells_seen += len(cells)
            count = len(head) - (reading.header or 0)
            if count >= HEAD_ROWS or (count >= _FEWEST_HEAD_ROWS and cells_seen > _HEAD_CELLS):
                break
        # Between commas, one cell too many is more often a decimal comma, unless R's quotes are there.
        shifted = self.dialect.delimiter != "," or all(line.startswith('"') for line in top[:2])
        self.layout = find_layout(head, self.name, reading, shifted=shifted)
        self._line = ends[self.layout.last_line] + 1
        self._start = next(itertools.islice(self._line_matches(), self._line - 1, None)).start()

    def _line_matches(self) -> Iterator[re.Match[bytes]]:
        return _LINE.finditer(self._data, len(codecs.BOM_UTF8) * (self._data[:3] == codecs.BOM_UTF8))

    def _top_lines(self) -> Iterator[str]:
        for match in self._line_matches():
            self._check_length(match.end() - match.start())
            cut_short = match.end() >= SAMPLE_SIZE and not self._held
            if match[0] and not cut_short:
                yield match[0].rstrip(b"\r\n").decode() + "\n"

    def _records(
        self, lines: Iterable[str], first: int, *, strict: bool = False
    ) -> Iterator[tuple[list[str], int, int]]:
        """The cells of each record, and the lines on which it starts and ends."""
        reader = self.dialect.reader(lines, strict=strict)
        start = first
        try:
            for cells in reader:
                yield cells, start, first + reader.line_num - 1
                start = first + reader.line_num
        except csv.Error as error:
            raise self._malformed(start, too_long="limit" in str(error)) from error

    def _split_in_pieces(self, data: bytes) -> Split:
        """Python's lists take fifty times the room of their text, so only one piece is held as lists."""
        blocks, start, size, first = [], 0, _PIECE, self._line
        while True:
            final = start + size >= len(data)
            piece = self._split(data[start : start + size], last=final and self.finished)
            blocks.append(piece.block if len(data) <= _PIECE else piece.block.packed())
            self._line += piece.lines
            start, size = start + piece.end, _PIECE if piece.end else 2 * size
            if final:
                return Split(join(blocks), self._line - first, start)

    def _split(self, data: bytes, *, last: bool) -> Split:
        raw = data.splitlines(keepends=True)
        if not last:
            del raw[-1:]
        lines = [line.rstrip(b"\r\n").decode() + "\n" for line in raw]
        self._check_length(max(map(len, raw), default=0))
        records = list(self._records(lines, self._line))
        # The last record may go on in the next block.
        count = len(lines) if last or not records else records.pop()[1] - self._line
        for cells, start, end in records:
            # A cell over several lines must close properly, or a stray quote has swallowed rows.
            if end > start or (cells and cells[-1].endswith("\n")):
                list(self._records(lines[start - self._line : end - self._line + 1], start, strict=True))
        block = from_rows([r[0] for r in records], [r[1] for r in records], self.layout, TextCells)
        return Split(block, count, sum(map(len, raw[:count])))

    def _split_regular(self, data: Content, start: int, *, last: bool) -> Split | None:
        from voisin.table.regular import split_regular

        delimiter = self.dialect.delimiter
        if self.dialect.escape or delimiter == " " or not delimiter.isascii():
            return None
        return split_regular(data, start, self._line, delimiter, self.layout, last=last)

    def _check_length(self, length: int) -> None:
        if length > LONGEST_LINE:
            raise VoisinError(
                msg(
                    '"{file}" has a line of more than {limit} MB. Check that it is a table.',
                    file=self.name,
                    limit=LONGEST_LINE // 1_000_000,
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


def _with_end(chunks: Iterator[bytes]) -> Iterator[tuple[bytes, bool]]:
    """Each chunk, and whether it is the last. The last two are joined, so a footer stays with its table."""
    chunk, following = next(chunks, b""), next(chunks, b"")
    for further in chunks:
        yield chunk, False
        chunk, following = following, further
    yield chunk + following, True
