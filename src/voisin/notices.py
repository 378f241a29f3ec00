"""What a user should know about a result, short of an error."""

from __future__ import annotations

from dataclasses import dataclass

from voisin.locale import Language, Message, render


@dataclass(frozen=True)
class Notice:
    """A message with a stable code, which docs/notices.md explains."""

    code: str
    message: Message

    def __str__(self) -> str:
        return str(self.message)

    def __repr__(self) -> str:
        return f"Notice({self.code!r}, {str(self.message)!r})"

    def to_dict(self, lang: Language | None = None) -> dict[str, str]:
        return {"code": self.code, "message": render(self.message, lang)}


class VoisinWarning(UserWarning):
    """A notice from a call that returns bare arrays, and so has nowhere else to put it."""
