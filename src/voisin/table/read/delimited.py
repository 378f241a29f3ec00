"""Reads delimited text, a block of lines at a time. chardet finds its encoding, and CleverCSV its delimiter.

The csv module defines how lines are split. A large block in which every quote and row is regular
goes to polars instead, which is far faster but pads short rows and misreads stray quotes in silence.
"""

from __future__ import annotations

import codecs
import contextlib
import csv
import functools
import io
import itertools
import operator
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from voisin import parallel
from voisin.errors import VoisinError
from voisin.locale import msg
from voisin.table.cells import TextCells
from voisin.table.options import LONGEST_CELL, Reading, check_line
from voisin.table.read.layout import HEAD_ROWS, Row, RowBlock, find_layout, from_rows, join_blocks
from voisin.table.read.sources import Chunks, InputFile
from voisin.table.types.parsing import NO_VALUE, read_numeral

if TYPE_CHECKING:
    from voisin.table.read.records import Records, RecordSplitter


_SEP_LINE = re.compile(r'"?sep=(.)"?[,;\t ]*\n', re.IGNORECASE)

_DELIMITERS = ",;\t|"
# The sniffer is Python: on this much of Titanic or spam, it takes 7 to 15 ms.
_SNIFFED_LINES = 40
_SNIFFED_SIZE = 6_000
_MARKUP = re.compile(r"\s*<(?:\?xml|!doctype|html|head|meta|style|table)[\s>]", re.IGNORECASE)
_QUOTED = re.compile(r'"[^"]*"')

_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
# The encoding is judged on the first pieces that are not plain ASCII, a megabyte in all.
_SCANNED_PIECE = 1 << 18
_PIECES_SHOWN = 4
# A small accented letter in UTF-8. As cp1252 it would be a pair such as "Ã©", which nobody types.
_UTF8_LETTER = re.compile(rb"\xc3[\xa1-\xba\xbc]")

# Below this, the csv module has finished before polars is imported.
SMALL_FILE = 1_000_000
# In bytes. A streamed block bounds the memory, and a held one spreads the cost of each call to polars.
STREAMED_BLOCK = 1_500_000
HELD_BLOCK = 8_000_000
# The first and last blocks of a held file are split more than once, so they are short.
HELD_ENDS = SMALL_FILE // 2

# The csv module splits so many bytes at a time.
_PIECE = 1_000_000
# The header is sought in the top rows. A wide table shows fewer of them, since each cell is a Python step.
_HEAD_CHUNK = 1 << 16
_HEAD_CELLS = 30_000
_FEWEST_HEAD_ROWS = 8
# Blocks split side by side, while as many more are read.
_HELD_AT_ONCE = 8

# Some whole records: the work that is left to make them a block, and whether they end the file.
_Stretch = tuple[Callable[[], RowBlock], bool]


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


class DelimitedFile:
    def __init__(self, source: InputFile, reading: Reading) -> None:
        self._source, self._reading = source, reading
        self.encoding = reading.encoding or _find_encoding(source)
        with self._decoding():
            self._find_layout()

    def blocks(self, *, held: bool) -> Iterator[tuple[RowBlock, bool]]:
        """Each block, and whether it is the last. While some are split, the next are read and checked."""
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
            raise _undecodable(self._source.name, self.encoding) from error

    def _find_layout(self) -> None:
        name, reading = self._source.name, self._reading
        written, kept = itertools.tee(self._top_lines())
        lines = (line.rstrip(b"\r\n").decode() + "\n" for line in written)
        top = list(itertools.islice(lines, HEAD_ROWS // 4))
        declared = _SEP_LINE.fullmatch(top[0]) if top else None
        skipped = bool(declared)
        _refuse_markup(top, name)
        delimiter = reading.delimiter or (declared and declared[1])
        self.dialect = _find_dialect(top[skipped:], name, delimiter)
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
        for chunk, last in _as_utf8(self._source.chunks(_HEAD_CHUNK, _HEAD_CHUNK), self.encoding):
            lines = (rest + chunk).splitlines(keepends=True)
            check_line(self._source.name, max(map(len, lines), default=0))
            rest = lines.pop() if lines and not last else b""
            yield from lines

    def _stretches(self, held: bool) -> Iterator[_Stretch]:
        # Each block costs some work for each column, which a wide table spreads over more text.
        size = max(HELD_BLOCK * held, STREAMED_BLOCK * min(10, 1 + len(self.layout.names) // 100))
        chunks = _as_utf8(self._source.chunks(HELD_ENDS if held else STREAMED_BLOCK, size), self.encoding)
        rest, above, line, splitter = b"", self._bytes_above, self._lines_above + 1, None
        for chunk, last in chunks:
            if not splitter and self.dialect.is_plain() and (not last or len(chunk) >= SMALL_FILE):
                splitter = self._splitter(held)
            chunk, above = chunk[above:], max(0, above - len(chunk))
            if splitter and (regular_part := splitter.regular_part(rest, chunk, last=last)):
                text, found, rest = regular_part
                split = functools.partial(self._split_regular, splitter, text, found, line)
                line += found.lines()
            else:
                pieces, line, rest = self._split_in_pieces(rest + chunk, line, last=last)
                split = functools.partial(join_blocks, pieces)
            check_line(self._source.name, len(rest))
            yield split, last

    def _splitter(self, held: bool) -> RecordSplitter:
        from voisin.table.read.records import NumberParser, RecordSplitter

        # A streamed table is copied to the output, so its numbers are wanted as text too.
        numbers = NumberParser(self.dialect.delimiter, self._reading) if held else None
        return RecordSplitter(self.dialect.delimiter, self.layout, numbers)

    def _split_regular(self, splitter: RecordSplitter, text: bytes, found: Records, line: int) -> RowBlock:
        block = splitter.split(text, found, line)
        return join_blocks(self._split_in_pieces(text, line, last=True)[0]) if block is None else block

    def _split_in_pieces(self, data: bytes, line: int, *, last: bool) -> tuple[list[RowBlock], int, bytes]:
        """Python's lists take fifty times the room of their text, so only one piece is held as lists."""
        blocks, rest = [], b""
        for start, stop in parallel.blocks(len(data), _PIECE) or [(0, 0)]:
            block, line, rest = self._split(rest + data[start:stop], line, last=last and stop == len(data))
            blocks.append(block if len(data) <= _PIECE else block.packed())
        return blocks, line, rest

    def _split(self, data: bytes, first: int, *, last: bool) -> tuple[RowBlock, int, bytes]:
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


def _find_encoding(source: InputFile) -> str:
    """Judged from the whole file, less its stretches of plain ASCII, which say nothing about it."""
    import chardet

    pieces = (piece for piece, _ in source.chunks(_SCANNED_PIECE, _SCANNED_PIECE))
    telling = (piece for piece in pieces if not piece.isascii() or b"\0" in piece)
    sample = b"".join(itertools.islice(telling, _PIECES_SHOWN))
    found = chardet.detect(sample, include_encodings=_ENCODINGS, max_bytes=_PIECES_SHOWN * _SCANNED_PIECE)[
        "encoding"
    ]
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


def _as_utf8(chunks: Chunks, encoding: str) -> Chunks:
    """With no byte-order mark. UTF-8 is passed on unchecked, since whatever splits it will decode it."""
    codec = codecs.lookup(encoding)
    decoder, mark = codec.incrementaldecoder(), codecs.BOM_UTF8
    for chunk, last in chunks:
        text = chunk if codec.name in ("utf-8", "utf-8-sig") else decoder.decode(chunk, last).encode()
        yield text.removeprefix(mark), last
        mark = b""


def _find_dialect(lines: Sequence[str], file: str, delimiter: str | None) -> Dialect:
    import clevercsv

    lines = [line for line in lines if line.strip()][:_SNIFFED_LINES]
    sample = "".join(lines)[:_SNIFFED_SIZE].replace("\0", "")
    sample = sample[: sample.rfind("\n") + 1] or sample
    unquoted = [_QUOTED.sub("", line) for line in lines]
    allowed = delimiter or _possible_delimiters(unquoted)
    found = clevercsv.Sniffer().sniff(sample, delimiters=allowed)
    # R's write.table puts a backslash before a quote. Any other backslash belongs to its cell.
    escape = "\\" if found and found.escapechar == "\\" and '\\"' in sample else None
    dialect = Dialect((found and found.delimiter) or allowed[0], escape)
    semicolons = {line.count(";") for line in unquoted}
    if not delimiter and dialect.delimiter == "," and len(semicolons) == 1 and semicolons != {0}:
        raise VoisinError(
            msg(
                'The cells of "{file}" may be separated by commas or by semicolons. '
                "Say which with --delimiter comma or --delimiter semicolon.",
                file=file,
            )
        )
    return dialect


def _possible_delimiters(lines: Sequence[str]) -> str:
    """The sniffer would split a single column at its decimal commas, or at the spaces in its words."""
    if not lines or not set(lines[0]).isdisjoint(_DELIMITERS):
        return _DELIMITERS
    cells = [line.strip() for line in lines[1:]]
    if "," in "".join(cells) and all(cell.lower() in NO_VALUE or read_numeral(cell) for cell in cells):
        return ";"
    # R's header for a single column is one quoted name, which leaves nothing of the first line.
    return _DELIMITERS + " " * all(" " in line for line in lines[not lines[0].strip() :])


def _refuse_markup(lines: Sequence[str], file: str) -> None:
    """Many sites export a web page under the name .xls, and a failed download leaves one too."""
    if _MARKUP.match("".join(lines)):
        raise VoisinError(
            msg(
                '"{file}" is a web page or XML. Open it in a spreadsheet, and save it as xlsx or CSV.',
                file=file,
            )
        )


def _undecodable(file: str, encoding: str) -> VoisinError:
    return VoisinError(
        msg(
            '"{file}" is not {encoding} text throughout. Name its encoding with --encoding, '
            "such as cp1252 for a file from Excel.",
            file=file,
            encoding=encoding,
        )
    )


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
