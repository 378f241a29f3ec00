"""Output in an encoding that lacks some of voisin's signs, as when it is sent to a file on Windows."""

from __future__ import annotations

import codecs
import io
import unicodedata
from typing import IO

_HANDLER = "voisin.stand-in"
_STAND_INS = {"≤": "<=", "≥": ">=", "−": "-", "–": "-", "→": "->", "↑": "+", "↓": "-", "ŷ": "y^", "×": "x"}
_STAND_INS |= {"√": "sqrt", "Σ": "sum", "‖": "||", "²": "^2", "·": "-", "’": "'", "«": '"', "»": '"'}
_STAND_INS |= {"\u200e": ""}


def allow_any_text(stream: IO[str]) -> None:
    """From now on, write a stand-in for each character that the stream cannot encode."""
    if isinstance(stream, io.TextIOWrapper) and not codecs.lookup(stream.encoding).name.startswith("utf"):
        codecs.register_error(_HANDLER, _stand_in)
        stream.reconfigure(errors=_HANDLER)


def _stand_in(error: UnicodeError) -> tuple[str, int]:
    if not isinstance(error, UnicodeEncodeError):
        raise error
    character = error.object[error.start]
    bare = unicodedata.normalize("NFKD", character).encode("ascii", "ignore").decode()
    return _STAND_INS.get(character, bare or ascii(character)[1:-1]), error.start + 1
