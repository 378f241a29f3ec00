"""Opens a file or standard input as bytes that can be read twice, and tells its format."""

from __future__ import annotations

import contextlib
import functools
import gzip
import hashlib
import io
import os
import shutil
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Literal

from voisin.errors import VoisinError, suggest
from voisin.locale import Text, msg
from voisin.table.limits import check_unpacked

Format = Literal["text", "workbook", "parquet"]
# Runs of bytes, each with whether it is the last.
Chunks = Iterator[tuple[bytes, bool]]

_SIGNATURES: dict[bytes, Format] = {
    b"PK\x03\x04": "workbook",
    b"\xd0\xcf\x11\xe0": "workbook",
    b"PAR1": "parquet",
}


@dataclass(frozen=True)
class Source:
    name: str
    path: str | None
    format: Format
    # The file as it is stored, and its content, which differ for gzip.
    stored: IO[bytes]
    content: IO[bytes]

    def read(self) -> bytes:
        self.content.seek(0)
        return self.content.read()

    def chunks(self, least: int, size: int) -> Chunks:
        """``size`` bytes at a time, but ``least`` in the first and the last, which are looked at most."""
        self.content.seek(0)
        chunk = self.content.read(least)
        while len(following := self.content.read(size)) >= least:
            yield chunk, False
            chunk = following
        chunk += following
        if len(chunk) > 2 * least:
            yield chunk[:-least], False
            chunk = chunk[-least:]
        yield chunk, True

    def checksum(self) -> Callable[[], str | None]:
        """A function that gives the file's SHA-256, or None once the file has changed or gone."""
        if self.path is None or not Path(self.path).is_file():
            self.stored.seek(0)
            return functools.partial(str, _sha256(self.stored))
        return functools.partial(_checksum_if_same, Path(self.path), _version(Path(self.path)))


@contextlib.contextmanager
def open_source(source: str | os.PathLike[str], *, held: bool) -> Iterator[Source]:
    """Open a path, or "-". ``held`` says that the whole content will be kept in memory."""
    path = None if source == "-" else str(Path(source).expanduser().absolute())
    name = "stdin" if path is None else Path(path).name
    with opened(source) as stored:
        content = stored
        if _start(stored).startswith(b"\x1f\x8b"):
            unpacked = _Unpacked(name, stored, held)
            content = io.BytesIO(unpacked.readall()) if held else io.BufferedReader(unpacked)
        yield Source(name, path, _SIGNATURES.get(_start(content), "text"), stored, content)


@contextlib.contextmanager
def opened(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """A file, or "-", that can be rewound: a pipe is first copied to a temporary file."""
    with contextlib.ExitStack() as stack:
        try:
            file = (
                _standard_input() if path == "-" else stack.enter_context(Path(path).expanduser().open("rb"))
            )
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
    return isinstance(source, str | os.PathLike) and source != "" and Path(source).expanduser().is_dir()


def damaged(file: str, error: BaseException) -> VoisinError:
    return VoisinError(
        msg(
            '"{file}" is damaged or incomplete ({reason}). Save or download it again.',
            file=file,
            reason=" ".join(str(error).split())[:120] or type(error).__name__,
        )
    )


def _not_found(path: str | os.PathLike[str]) -> VoisinError:
    # Windows hides the extension, so people leave it out.
    with contextlib.suppress(OSError):
        given = Path(path).expanduser()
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
            return _sha256(file)
    return None


def _sha256(file: Any) -> str:
    return hashlib.file_digest(file, "sha256").hexdigest()


def _standard_input() -> IO[bytes]:
    if sys.stdin is None or sys.stdin.isatty():
        raise unreadable("-", msg("nothing is piped to standard input"))
    return sys.stdin.buffer


def _start(file: IO[bytes]) -> bytes:
    file.seek(0)
    start = file.read(4)
    file.seek(0)
    return start


class _Unpacked(io.RawIOBase):
    """The content of a gzip file, within the limit on unpacked size."""

    _STEP = 1 << 20

    def __init__(self, name: str, stored: IO[bytes], held: bool) -> None:
        self._name, self._stored, self._held = name, stored, held
        self._gzip = gzip.GzipFile(fileobj=stored, mode="rb")

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        return self._gzip.seek(offset, whence)

    def readall(self) -> bytes:
        return b"".join(iter(lambda: self.read(self._STEP), b""))

    def readinto(self, buffer: Any) -> int:
        try:
            count = self._gzip.readinto(memoryview(buffer)[: self._STEP])
        except (OSError, EOFError, zlib.error) as error:
            raise damaged(self._name, error) from error
        check_unpacked(self._name, self._stored.tell(), self._gzip.tell(), held=self._held)
        return count
