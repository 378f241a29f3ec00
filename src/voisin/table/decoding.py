"""Turns the bytes of a text file into UTF-8."""

from __future__ import annotations

import codecs
from collections.abc import Iterator
from typing import Any

from voisin.errors import VoisinError
from voisin.locale import msg

# The same for a file that is held and one that is streamed, so that the two are read alike.
SAMPLE_SIZE = 16_000_000

_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")


def find_encoding(sample: bytes, file: str) -> str:
    import chardet

    found = chardet.detect(sample, include_encodings=_ENCODINGS, max_bytes=SAMPLE_SIZE)["encoding"]
    if found is None:
        raise VoisinError(
            msg(
                '"{file}" is not text, a workbook or a Parquet file. Save the table as CSV or xlsx. '
                "If it is text, name its encoding with --encoding.",
                file=file,
            )
        )
    return "utf-8" if found == "ascii" else found


def as_utf8(chunks: Iterator[Any], encoding: str) -> Iterator[Any]:
    """UTF-8 is passed on unchecked, since whatever splits it will decode it."""
    if codecs.lookup(encoding).name in ("ascii", "utf-8", "utf-8-sig"):
        return chunks
    return (text.encode() for text in codecs.iterdecode(map(bytes, chunks), encoding))


def undecodable(file: str, encoding: str) -> VoisinError:
    return VoisinError(
        msg(
            '"{file}" is not {encoding} text throughout. Name its encoding with --encoding, '
            "such as cp1252 for a file from Excel.",
            file=file,
            encoding=encoding,
        )
    )
