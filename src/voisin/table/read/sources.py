"""Opens a file or standard input as bytes that can be read twice, and tells its format."""

from __future__ import annotations

import bz2
import contextlib
import functools
import gzip
import hashlib
import io
import lzma
import os
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

from voisin.errors import VoisinError, abridge, suggest
from voisin.locale import Text, msg
from voisin.table.column import name_key
from voisin.table.options import check_unpacked

PathLike = str | os.PathLike[str]
# Runs of bytes, each with whether it is the last.
Chunks = Iterator[tuple[bytes, bool]]

_STEP = 1 << 20
# How each format starts. A few letters are no proof, since a column may be named PAR1.
_SIGNATURES = {
    "workbook": rb"PK\x03\x04|\xd0\xcf\x11\xe0",
    "parquet": rb"PAR1.{0,60}?[\x00-\x08\x0e-\x1f]",
    "sav": rb"\$FL[23].{60}[\x00-\x03]",
    "por": rb".{0,200}?SPSS PORT FILE.{200,500}?SPSSPORT",
    "dta": rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01",
    "sas7bdat": rb"\x00{12}\xc2\xea\x81\x60",
    "xport": rb"HEADER RECORD\*{7}LIB(RARY|V8  ) HEADER",
    "r": rb"(RD[XAB][23]\n)?([XB]\n[\x00-\x03]{4}|A\r?\n[23]\r?\n\d{6}\r?\n(131840|197888)\r?\n)",
    "arff": rb"(\xef\xbb\xbf)?(\s*+%[^\r\n]*+)*+\s*+(?i:@relation)\s",
}
_PACKINGS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9]1AY&SY": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
}
# An ARFF file may open with pages of comments.
_START = 1 << 18


class InputFile:
    """``held`` says that the whole content will be kept in memory."""

    def __init__(self, path: Path | None, stored: IO[bytes], *, held: bool) -> None:
        self.name = "stdin" if path is None else path.name
        self.path = None if path is None else str(path)
        self._held = held
        # The file as it is stored, and its content, which differ if it is compressed.
        self.stored = stored
        self.content: Any = stored
        self._size = stored.seek(0, os.SEEK_END)
        for sign, unpack in _PACKINGS.items():
            if re.match(sign, self._start(10)):
                self.content = unpack(stored)
                self.content = io.BytesIO(self.read()) if held else self.content
                break
        start = self._start(_START)
        self.format = next(
            (name for name, sign in _SIGNATURES.items() if re.match(sign, start, re.S)), "text"
        )

    def read(self) -> bytes:
        if self.content is self.stored:
            return self._start(-1)
        return b"".join(chunk for chunk, _ in self.chunks(_STEP, _STEP))

    def chunks(self, least: int, size: int) -> Chunks:
        """``size`` bytes at a time, but ``least`` at the start, and up to twice that at the end."""
        self.content.seek(0)
        chunk = self._next(least)
        while len(following := self._next(size)) >= least:
            yield chunk, False
            chunk = following
        chunk += following
        if len(chunk) > 2 * least:
            yield chunk[:-least], False
            chunk = chunk[-least:]
        yield chunk, True

    def share_read(self) -> float:
        return self.stored.tell() / self._size

    def checksum(self) -> Callable[[], str | None]:
        """A function that gives the file's SHA-256, or None once the file has changed or gone."""
        if self.path is None or not Path(self.path).is_file():
            self.stored.seek(0)
            return functools.partial(str, sha256(self.stored).hex())
        return functools.partial(_checksum_if_same, Path(self.path), _version(Path(self.path)))

    def _start(self, size: int) -> bytes:
        self.content.seek(0)
        start = self._next(size)
        self.content.seek(0)
        return start

    def _next(self, size: int) -> bytes:
        try:
            data: bytes = self.content.read(size)
        except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
            raise damaged(self.name, error) from error
        if isinstance(self.content, gzip.GzipFile | bz2.BZ2File | lzma.LZMAFile):
            check_unpacked(self.name, self.stored.tell(), self.content.tell(), held=self._held)
        return data


@contextlib.contextmanager
def open_source(source: PathLike, *, held: bool) -> Iterator[InputFile]:
    """Open a path, or "-"."""
    with opened(source) as stored:
        yield InputFile(None if source == "-" else located(source).absolute(), stored, held=held)


def located(path: PathLike) -> Path:
    """With ~ expanded. ``Path.expanduser`` would raise on a slip such as ~data/table.csv."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


@contextlib.contextmanager
def opened(path: PathLike) -> Iterator[IO[bytes]]:
    """A file, or "-", that can be rewound: a pipe is first copied to a temporary file."""
    with contextlib.ExitStack() as stack:
        try:
            file = _standard_input() if path == "-" else stack.enter_context(located(path).open("rb"))
            if path == "-" or not file.seekable():
                pipe, file = file, stack.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(pipe, file)
        except FileNotFoundError:
            raise _not_found(path) from None
        except IsADirectoryError:
            raise unreadable(str(path), msg("it is a folder")) from None
        except OSError as error:
            raise unreadable(str(path), error.strerror or str(error)) from error
        yield file


def unreadable(file: str, reason: Text) -> VoisinError:
    return VoisinError(msg('"{file}" cannot be read: {reason}.', file=file, reason=reason))


def is_folder(source: Any) -> bool:
    return isinstance(source, str | os.PathLike) and source != "" and located(source).is_dir()


def damaged(file: str, error: BaseException) -> VoisinError:
    return VoisinError(
        msg(
            '"{file}" is damaged or incomplete ({reason}). Save or download it again.',
            file=file,
            reason=" ".join(str(error).split())[:120] or type(error).__name__,
        )
    )


def find_sheet(names: list[str], file: str, wanted: str | int) -> str:
    """The sheet or the table that --sheet names or numbers."""
    matches = [name for name in names if isinstance(wanted, str) and name_key(name) == name_key(wanted)]
    if matches:
        return wanted if isinstance(wanted, str) and wanted in matches else matches[0]
    if str(wanted).isdecimal() and 1 <= int(wanted) <= len(names):
        return names[int(wanted) - 1]
    hint = suggest(str(wanted), names)
    raise VoisinError(msg('"{file}" has no sheet "{name}". {hint}', file=file, name=str(wanted), hint=hint))


def several_tables(file: str, names: list[str]) -> VoisinError:
    return VoisinError(
        msg(
            '"{file}" holds several tables: {names}. Choose one with --sheet.',
            file=file,
            names=abridge(names),
            answers=[{"sheet": name} for name in names],
        )
    )


def sha256(file: Any) -> bytes:
    return hashlib.file_digest(file, "sha256").digest()


def _not_found(path: PathLike) -> VoisinError:
    # Windows hides the extension, so people leave it out.
    with contextlib.suppress(OSError):
        given = located(path)
        if names := sorted(file.name for file in given.parent.iterdir() if file.stem == given.name):
            return VoisinError(
                msg('There is no file "{path}". {hint}', path=str(path), hint=suggest(given.name, names))
            )
    return VoisinError(msg('There is no file "{path}". Check its name and folder.', path=str(path)))


def _version(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def _checksum_if_same(path: Path, version: tuple[int, int]) -> str | None:
    with contextlib.suppress(OSError), path.open("rb") as file:
        if _version(path) == version:
            return sha256(file).hex()
    return None


def _standard_input() -> IO[bytes]:
    if sys.stdin is None or sys.stdin.isatty():
        raise unreadable("-", msg("nothing is piped to standard input"))
    return sys.stdin.buffer
