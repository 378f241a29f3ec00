"""The sizes past which a file is refused. docs/limits.md lists them."""

from __future__ import annotations

from voisin.errors import VoisinError
from voisin.locale import msg

MOST_COLUMNS = 100_000
# The csv module's own limit, and four times Excel's.
LONGEST_CELL = 131_072
LONGEST_LINE = 8_000_000
# Sheets are held as Python objects, and as a full rectangle however few cells are filled.
MOST_SHEET_CELLS = 30_000_000
# In each megabyte of text, since a short row takes as much memory as a full one.
MOST_PADDED_CELLS = 10_000_000
MOST_PARQUET_CELLS = 500_000_000
# Real tables pack 3 to 50 times; deflate reaches 1,000 only on a file made to fill the memory.
FREELY_UNPACKED = 100_000_000
MOST_EXPANSION = 200
MOST_UNPACKED = 4_000_000_000


def check_columns(count: int) -> None:
    if count > MOST_COLUMNS:
        raise VoisinError(
            msg(
                "The table has {count} columns, and the limit is {limit}. Keep fewer columns, "
                "or check that its rows are on separate lines.",
                count=count,
                limit=MOST_COLUMNS,
            )
        )


def check_line(file: str, length: int) -> None:
    if length > LONGEST_LINE:
        raise VoisinError(
            msg(
                '"{file}" has a line of more than {limit} MB. Check that it is a table.',
                file=file,
                limit=LONGEST_LINE // 1_000_000,
            )
        )


def check_cells(file: str, rows: int, columns: int, limit: int) -> None:
    if rows * columns > limit:
        raise VoisinError(
            msg(
                '"{file}" spans {rows} rows and {columns} columns, and the limit is {limit} cells. '
                "Delete any stray cells far from the table, or keep a part of it.",
                file=file,
                rows=rows,
                columns=columns,
                limit=limit,
            )
        )


def too_uneven(line: int, width: int) -> VoisinError:
    return VoisinError(
        msg(
            "From line {line}, most rows have far fewer than {width} cells. Check the delimiter.",
            line=str(line),
            width=width,
        )
    )


def most_unpacked(packed: int) -> int:
    return max(FREELY_UNPACKED, MOST_EXPANSION * packed)


def check_unpacked(file: str, packed: int, unpacked: int, *, held: bool = True) -> None:
    """Refuse an archive that swells. One that is streamed, and not ``held``, may have any size."""
    limit = min(most_unpacked(packed), MOST_UNPACKED) if held else most_unpacked(packed)
    if unpacked > limit:
        raise VoisinError(
            msg(
                '"{file}" unpacks to more than {limit} MB, the limit for a file of its size. '
                "If it is a real table, give it as an uncompressed CSV file.",
                file=file,
                limit=limit // 1_000_000,
            )
        )
