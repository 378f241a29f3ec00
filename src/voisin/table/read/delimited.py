"""Reads delimited text, a block of lines at a time. chardet finds its encoding, and CleverCSV its delimiter.

The csv module defines how lines are split. A large block in which every quote and row is regular
goes to polars instead, which is far faster but pads short rows and misreads stray quotes in silence.
"""

from __future__ import annotations

import codecs
import contextlib
import csv
import functools
import itertools
import operator
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from voisin import parallel
from voisin.errors import VoisinError
from voisin.locale import msg
from voisin.notices import Notice
from voisin.table.cells import Cells, TextCells
from voisin.table.options import LONGEST_CELL, Reading, check_line, check_padding
from voisin.table.read import layout
from voisin.table.read.layout import HEAD_ROWS, Row, RowBlock, is_quantity, join_blocks, line_error
from voisin.table.read.sources import Chunks, InputFile
from voisin.table.types.parsing import read_numeral

if TYPE_CHECKING:
    from voisin.table.read.records import Records, RecordSplitter

_SEP_LINE = re.compile(r'(?:"?sep=(.)"?[,;\t ]*\n)?', re.IGNORECASE)
# Many sites export a web page under the name .xls, and a failed download leaves one too.
_MARKUP = re.compile(r"\s*<(?:\?xml|!doctype|html|head|meta|style|table)[\s>]", re.IGNORECASE)
_QUOTED = re.compile(r"""(?<![^\s,;|])"(?:\\"|""|[^"])*+"(?![^\s,;|])""")
_UNBROKEN = re.compile(r'"(?:\\"|""|[^"])*+"\S*|\S+')

# The sniffer is Python: on this much of Titanic or spam, it takes 7 to 15 ms.
_SNIFFED_SIZE = 6_000
# The least share of the top lines that are rows, and how near to the evenest mark a rival must come.
_TABLE_SHARE, _NEARLY_AS_EVEN = 0.25, 0.8
# Numbers are sought in so many cells of a line.
_CELLS_TRIED = 40

# With more to choose from, chardet takes a French table with few accents for Russian or Thai.
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
# The encoding is judged on the first pieces that are not plain ASCII, a megabyte in all.
_SCANNED_PIECE = 1 << 18
_PIECES_SHOWN = 4
# Read as cp1252: a letter that was in UTF-8, and signs that French or German text would not hold.
_UTF8_LETTER = re.compile(r"Ã[¡-¼](?=[a-z])|(?<=[a-z])Ã[¡-¼]")
_UNUSUAL = re.compile(r"[^\0-\x7f\xa0àâäçéèêëîïôöùûüœßÀÇÉÈÊÎÔ€£°²µ«»‘’“”–…]|[à-ÿÀ-ß]{3}")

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
_HEAD_CHUNK = 2 * LONGEST_CELL
_HEAD_CELLS = 30_000
_FEWEST_HEAD_ROWS = 8
# The lines after a stray quote are split again. This bounds how often, on average.
_MOST_PASSES = 10
# Blocks split side by side, while as many more are read.
_HELD_AT_ONCE = 8

# Some whole records: the work that is left to make them a block, and whether they end the file.
_Stretch = tuple[Callable[[], RowBlock], bool]


class DelimitedFile:
    def __init__(self, source: InputFile, reading: Reading) -> None:
        self._source, self._reading, self._width = source, reading, 0
        notices: list[Notice] = []
        self.encoding = reading.encoding or find_encoding(source, notices)
        with self._decoding():
            self._find_layout()
        self.layout.notices[:0] = notices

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
            message = msg(
                '"{file}" is not {encoding} text throughout. Name its encoding with --encoding, '
                "such as cp1252 or mac-roman for Excel on Windows or on a Mac, or cp1251 or gbk.",
                file=self._source.name,
                encoding=self.encoding,
            )
            raise VoisinError(message) from error

    def _find_layout(self) -> None:
        name, reading, top = self._source.name, self._reading, b""
        for chunk, last in _as_utf8(self._source.chunks(_HEAD_CHUNK, _HEAD_CHUNK), self.encoding):
            top += chunk
            written, lines = self._lines(top, last)
            if len(lines) > _FEWEST_HEAD_ROWS + (reading.header or 0):
                break
        text = "".join(lines)
        if _MARKUP.match(text):
            remedy = msg("Open it in a spreadsheet, and save it as xlsx or CSV.")
            raise VoisinError(msg('"{file}" is a web page or XML. {remedy}', file=name, remedy=remedy))
        declared = next(_SEP_LINE.finditer(text))[1]
        self.delimiter = reading.delimiter or declared or _find_delimiter(text, name)
        skipped = int(bool(declared))
        head, ends, cells_seen = [], {0: skipped}, 0
        for cells, start, end in self._records(lines[skipped:], 1 + skipped, last=last):
            head.append(Row(start, cells))
            ends[start] = end
            cells_seen, count = cells_seen + len(cells), len(head) - (reading.header or 0)
            if count >= HEAD_ROWS or (count >= _FEWEST_HEAD_ROWS and cells_seen > _HEAD_CELLS):
                break
        # Between commas, one cell too many is more often a decimal comma, unless R's quotes are there.
        shifted = self.delimiter != "," or all(line.startswith('"') for line in lines[:2])
        self.layout = layout.find_layout(head, name, reading, shifted=shifted, blanks=self.delimiter == " ")
        self._width, self._lines_above = self.layout.widths[0], ends[self.layout.last_line]
        self._bytes_above = sum(map(len, written[: self._lines_above]))

    def _lines(self, data: bytes, last: bool) -> tuple[list[bytes], list[str]]:
        """The lines as they were written, and those that are surely whole as text."""
        written = data.splitlines(keepends=True)
        check_line(self._source.name, max(map(len, written), default=0))
        return written, [line.rstrip(b"\r\n").decode() + "\n" for line in written[: None if last else -1]]

    def _stretches(self, held: bool) -> Iterator[_Stretch]:
        # Each block costs some work for each column, which a wide table spreads over more text.
        size = max(HELD_BLOCK * held, STREAMED_BLOCK * min(10, 1 + len(self.layout.names) // 100))
        chunks = _as_utf8(self._source.chunks(HELD_ENDS if held else STREAMED_BLOCK, size), self.encoding)
        rest, above, line, splitter = b"", self._bytes_above, self._lines_above + 1, None
        for chunk, last in chunks:
            if not splitter and self.delimiter.isascii() and (not last or len(chunk) >= SMALL_FILE):
                from voisin.table.read.records import RecordSplitter

                # A streamed table is copied to the output, so its numbers are wanted as text too.
                splitter = RecordSplitter(self.delimiter, self.layout, self._reading, numbers=held)
            chunk, above = chunk[above:], max(0, above - len(chunk))
            if splitter and (regular_part := splitter.regular_part(rest, chunk, last=last)):
                found, rest = regular_part
                split = functools.partial(self._split_regular, splitter, found, line)
                line += int(found.starts[-1])
            else:
                pieces, line, rest = self._split_in_pieces(rest + chunk, line, last=last)
                split = functools.partial(join_blocks, pieces)
            check_line(self._source.name, len(rest))
            yield split, last

    def _split_regular(self, splitter: RecordSplitter, found: Records, line: int) -> RowBlock:
        block = splitter.split(found, line, functools.partial(self._is_misquoted, [""] * self._width))
        return join_blocks(self._split_in_pieces(found.text, line, last=True)[0]) if block is None else block

    def _split_in_pieces(self, data: bytes, line: int, *, last: bool) -> tuple[list[RowBlock], int, bytes]:
        """Python's texts take many times the room of their bytes, so only one piece is held as such."""
        blocks, rest = [], b""
        for start, stop in parallel.blocks(len(data), _PIECE) or [(0, 0)]:
            ended = last and stop == len(data)
            written, lines = self._lines(rest + data[start:stop], ended)
            block, following = self._block(lines, line, last=ended)
            line, rest = following, b"".join(written[following - line :])
            blocks.append(block if len(data) <= _PIECE else block.packed())
        return blocks, line, rest

    def _block(self, lines: list[str], first: int, *, last: bool) -> tuple[RowBlock, int]:
        """The whole records, and the line after them. Rows of other widths are cut or padded, and noted."""
        width, starts, uneven, following = len(self.layout.names), [], {}, first
        # One list for all the cells, since a list for each row would keep the garbage collector busy.
        cells: list[str] = []
        for row, start, end in self._records(lines, first, last=last):
            following = end + 1
            if len(row) != width:
                if width > 1 and not "".join(row).strip():
                    continue
                if len(row) not in (0, *self.layout.widths):
                    uneven[start] = len(row)
                    check_padding(uneven, width)
                row = row[:width] + [""] * (width - len(row))
            cells += row
            starts.append(start)
        columns: list[Cells] = [TextCells(cells[column::width]) for column in range(width)]
        return RowBlock(columns, np.array(starts, np.int64), uneven), following

    def _records(self, lines: list[str], first: int, *, last: bool) -> Iterator[tuple[list[str], int, int]]:
        """The cells of each whole record, and the lines on which it starts and ends.

        Where quotes do not enclose cells, or enclose other rows, the first line is a record by itself.
        """
        if self.delimiter == " ":
            pieces = (_UNBROKEN.findall(line) if '"' in line else line.split() for line in lines)
            lines = [" ".join(cells) + "\n" for cells in pieces]
        start = wasted = 0
        while start < len(lines):
            offset, rest = start, map(lines.__getitem__, range(start, len(lines)))
            reader = csv.reader(rest, delimiter=self.delimiter, skipinitialspace=True, strict=True)
            try:
                for cells in reader:
                    stop = offset + reader.line_num
                    if '"' in lines[start] and self._is_misquoted(cells, lines[start:stop]):
                        break
                    yield cells, first + start, first + stop - 1
                    start = stop
                else:
                    return
            except csv.Error as error:
                if not last and "end of data" in str(error):
                    return
            cells, wasted = self._split_line(lines[start]), wasted + offset + reader.line_num - start
            if wasted > _MOST_PASSES * len(lines) or max(map(len, cells)) > LONGEST_CELL:
                problem = msg(
                    "has a quotation mark that is never closed, or a cell of more than {limit} characters. "
                    "Remove the mark, or shorten the cell.",
                    limit=LONGEST_CELL,
                )
                raise line_error(self._source.name, first + start, problem)
            yield cells, first + start, first + start
            start += 1

    def _split_line(self, line: str) -> list[str]:
        """A quote is part of its cell unless it encloses it. Within, R's write.table writes one as \\"."""
        mark, unquoted = re.escape(self.delimiter), "\t" * self._has_its_tabs(line)
        cell = rf' *+"((?:\\"|""|[^"{unquoted}])*)" *{mark}| *+([^{mark}]*+){mark}'
        cells = re.findall(cell, line[:-1] + self.delimiter)
        return [bare or re.sub(r'["\\]"', '"', quoted) for quoted, bare in cells]

    def _has_its_tabs(self, line: str) -> bool:
        """Text seldom holds a tab, so a line with those of one row is that row, whatever its quotes."""
        return self.delimiter == "\t" and line.count("\t") == self._width - 1 > 0

    def _is_misquoted(self, cells: list[str], lines: list[str]) -> bool:
        """Whether a quote that ended a cell was escaped, or two stray ones enclose other cells or rows."""
        if len(cells) != self._width and self._has_its_tabs(lines[0]):
            return True
        if len(lines) == 1:
            return '\\"' in lines[0] and any(cell.endswith("\\") for cell in cells)
        full = [line.count(self.delimiter) >= len(cells) - 1 > 0 for line in lines if line.strip()]
        if not (full[0] and full[-1] and 2 * sum(full) > len(full)):
            return False
        # Prose has commas too, so the first and last lines must have their numbers in the same places.
        top, end = (list(map(is_quantity, self._split_line(line))) for line in (lines[0], lines[-1]))
        alike = self.delimiter == "\t" or (top == end and (any(top) or sum(full) > _FEWEST_HEAD_ROWS))
        return alike and len(top) == len(end) == len(cells)


def find_encoding(source: InputFile, notices: list[Notice] | None = None) -> str:
    """Judged from the whole file, less its stretches of plain ASCII, which say nothing about it."""
    import chardet

    pieces = (piece for piece, _ in source.chunks(_SCANNED_PIECE, _SCANNED_PIECE))
    telling = (piece for piece in pieces if not piece.isascii() or b"\0" in piece)
    sample = b"".join(itertools.islice(telling, _PIECES_SHOWN))
    found = chardet.detect(sample, include_encodings=_ENCODINGS, max_bytes=len(sample) + 1)["encoding"]
    if found is None:
        message = msg(
            '"{file}" is not text, a workbook or a Parquet file. Save the table as CSV or xlsx. '
            "If it is text, name its encoding with --encoding.",
            file=source.name,
        )
        raise VoisinError(message)
    text = sample.decode(found, "replace") if "1252" in found else ""
    if garbled := "Ã" in text and _UTF8_LETTER.search(text):
        message = msg(
            '"{file}" mixes UTF-8 and cp1252, as when two files are joined, so a letter would be read as '
            '"{garbled}". Save its parts in one encoding, or accept that with --encoding cp1252.',
            file=source.name,
            garbled=garbled[0],
            answers=[{"encoding": "cp1252"}],
        )
        raise VoisinError(message)
    if notices is not None and _UNUSUAL.search(text):
        message = msg(
            "The file is not in UTF-8, and was read as Western European text (cp1252). If its letters "
            "look wrong, name its encoding with --encoding, such as cp1250, cp1251 or gbk."
        )
        notices.append(Notice("encoding-assumed", message))
    return "utf-8" if found == "ascii" else found


def _as_utf8(chunks: Chunks, encoding: str) -> Chunks:
    """With no byte-order mark. UTF-8 is passed on unchecked, since whatever splits it will decode it."""
    codec = codecs.lookup(encoding)
    decoder, mark = codec.incrementaldecoder(), codecs.BOM_UTF8
    for chunk, last in chunks:
        text = chunk if codec.name in ("utf-8", "utf-8-sig") else decoder.decode(chunk, last).encode()
        yield text.removeprefix(mark), last
        mark = b""


def _find_delimiter(text: str, file: str) -> str:
    """A mark that many lines hold equally often. A space stands for any run of blanks.

    CleverCSV knows no runs of blanks, and would cut a lone column at its spaces or its decimal commas.
    """
    text = _QUOTED.sub('""', text)
    lines = [line for line in text.split("\n") if line.strip()][:HEAD_ROWS] or [""]
    even = {mark: _commonest([line.count(mark) for line in lines]) for mark in ",;\t|"}
    french = even[";"] >= even[","] > 0
    if "," in text and _has_decimal_commas(lines, french):
        del even[","]
    enough = max(_NEARLY_AS_EVEN * max(even.values()), _TABLE_SHARE * len(lines))
    marks = [mark for mark, count in even.items() if count >= enough]
    if marks in ([], ["\t"]) and _splits_at_blanks(lines, even["\t"] if marks else 0):
        return " "
    if len(marks) < 2:
        # The import would add a tenth to a small command. A lone column's delimiter suits its decimal mark.
        return (marks or [mark for mark in even if mark in lines[0]] or [*even])[0]
    import clevercsv

    sample = "\n".join(line for line in lines if any(mark in line for mark in marks))[:_SNIFFED_SIZE]
    found = clevercsv.Sniffer().sniff(sample.replace("\0", ""), delimiters=marks)
    delimiter = (found and found.delimiter) or marks[-1]
    if delimiter == "," and french:
        answers = [{"delimiter": "semicolon"}, {"delimiter": "comma"}]
        remedy = msg("Say which with --delimiter comma or --delimiter semicolon.", answers=answers)
        raise VoisinError(msg('"{file}" may use commas or semicolons. {remedy}', file=file, remedy=remedy))
    return delimiter


def _has_decimal_commas(lines: list[str], french: bool) -> bool:
    """Commas that are all in numbers are decimal, unless nothing else parts the cells of the first line."""
    tried = [line for line in lines if ";" in line] if ";" in lines[len(lines) // 2] else lines
    pieces = [piece for line in tried if "," in line for piece in re.split(r"[\s;]", line) if "," in piece]
    if french:
        # Where semicolons are as even as commas, those of "price, in euros" may stand beside decimal ones.
        pieces = [piece for piece in pieces if not piece.endswith(",")] or pieces
    parted = "," not in lines[0] or tried is not lines or re.search(r"\d\s+-?\d", lines[0])
    return bool(parted) and all(map(read_numeral, pieces))


def _commonest(counts: Sequence[int]) -> int:
    """How many lines have the commonest count, other than 0."""
    return max(Counter(filter(None, counts)).values(), default=0)


def _splits_at_blanks(lines: Sequence[str], even_by_tabs: int) -> bool:
    """Whether blanks make more even rows than tabs would, or part numbers that would be left in one cell."""
    even = _commonest([len(line.split()) - 1 for line in lines])
    body = [line.strip().split("\t") for line in lines[len(lines) // 2 :][:: 1 + len(lines) // 20]]
    joined = [
        cell.split()[:_CELLS_TRIED] for row in body for cell in row[:_CELLS_TRIED] if not is_quantity(cell)
    ]
    numbers = 2 * sum(sum(map(is_quantity, cell)) > 1 for cell in joined) > len(body)
    if even_by_tabs:
        differ = any(line.split() != line.strip().split("\t") for line in lines if "\t" in line)
        return differ and even + numbers > even_by_tabs
    # In a single column of names or addresses, the first line is one word and the others are alike.
    first, second, last = (line.split()[:_CELLS_TRIED] for line in (lines[0], lines[:2][-1], lines[-1]))
    row_names = first == ['""']
    headed = len(first) > 1 or row_names or any(map(is_quantity, last)) > any(map(is_quantity, second))
    share = (even + row_names) / len(lines)
    return share > _TABLE_SHARE if numbers else headed and share >= 2 / 3
