"""Turns the bytes of a text file into UTF-8."""

from __future__ import annotations

import codecs
import itertools
import re

from voisin.errors import VoisinError
from voisin.locale import msg
from voisin.table.sources import Chunks, Source

_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
_PIECE = 1 << 18
_PIECES_SHOWN = 4
# A small accented letter in UTF-8. As cp1252 it would be a pair such as "Ã©", which nobody types.
_UTF8_LETTER = re.compile(rb"\xc3[\xa1-\xba\xbc]")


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
