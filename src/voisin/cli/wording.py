"""Puts each part of ``--help`` into the reader's language, on its way to the parser's own layout."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from voisin.locale import help_text

# In a usage line, such as "voisin study --target STR [OPTIONS] DATA".
_PLACEHOLDER = re.compile(r"\b[A-Z]{3,}\b")


class TranslatedHelp:
    """A help formatter for cyclopts. Rich is imported late, since most commands print no help."""

    def render_usage(self, console: Any, options: Any, usage: Any) -> None:
        line = _placeholders(str(usage).removeprefix("Usage:").strip())
        console.print(f"{help_text('Usage:')} {line}\n", style="bold", markup=False, highlight=False)

    def render_description(self, console: Any, options: Any, description: Any) -> None:
        console.print(_Wrapped(_translated(description)), "")

    def __call__(self, console: Any, options: Any, panel: Any) -> None:
        from cyclopts.help import DefaultFormatter

        entries = [_entry(entry) for entry in panel.entries]
        DefaultFormatter()(console, options, panel.copy(title=help_text(panel.title), entries=entries))


@dataclass(frozen=True)
class _Wrapped:
    """Rich would break a line at a no-break space, such as French has before a colon."""

    text: str

    def __rich_console__(self, console: Any, options: Any) -> Iterator[Any]:
        lines = textwrap.wrap(self.text, max(options.max_width, 1), break_on_hyphens=False)
        yield console.render_str("\n".join(lines), markup=False, highlight=False, emoji=False)


def _entry(entry: Any) -> Any:
    """The parser would add its notes on choices and on required options in English."""
    description = _translated(entry.description)
    if entry.choices:
        description += f" [{help_text('choices:')} {', '.join(entry.choices)}]"
    if entry.required:
        description += f" [{help_text('required')}]"
    return entry.copy(
        description=_Wrapped(description),
        choices=None,
        required=False,
        metavar=_placeholders(entry.metavar),
        positional_label=_placeholders(entry.positional_label),
    )


def _translated(description: Any) -> str:
    return help_text(" ".join(str(description.primary_renderable).split()))


def _placeholders(text: str | None) -> str | None:
    return text and _PLACEHOLDER.sub(lambda word: help_text(word[0]), text)
