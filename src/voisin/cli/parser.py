"""What the parser is given, the options that the library declares, and what it says: its help and its
refusals, in voisin's words and in the reader's language.
"""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, make_dataclass
from typing import Annotated, Any, get_args

import cyclopts
from cyclopts import Group, Parameter

from voisin.errors import suggest
from voisin.locale import LANGUAGES, Language, Text, help_text, msg
from voisin.options import declared

# In a usage line, such as "voisin study --target STR [OPTIONS] DATA".
_PLACEHOLDER = re.compile(r"\b[A-Z]{3,}\b")


def _refuse_fractions(arguments: cyclopts.ArgumentCollection) -> None:
    """A validator for a group of options. The parser would round 1.5 where a whole number is wanted."""
    for argument in arguments:
        for token in argument.tokens:
            if type(argument.value) is int and not _is_whole(token.value):
                raise cyclopts.CoercionError(token=token, target_type=int, argument=argument)


def _is_whole(text: str) -> bool:
    try:
        return float(text).is_integer()
    except ValueError:
        return False


# In the order of the help.
GROUPS = {
    name: Group(name, sort_key=position, validator=_refuse_fractions)
    for position, name in enumerate(
        ["Parameters", "Columns", "Model", "Validation", "Report", "Output", "Reading the table"]
    )
}


def parsed_options(kind: Any) -> Any:
    """The annotation that makes the parser take each option of a dataclass. One that is not given is None."""
    members = [
        (
            name,
            Annotated[
                bool if entry.typed is bool else entry.typed | None,
                Parameter(help=entry.help, group=GROUPS[entry.section], allow_leading_hyphen=entry.signed),
            ],
            False if entry.typed is bool else None,
        )
        for name, entry in declared(kind).items()
    ]
    # Without a module of ours, the parser would take it for a class of Python's own, and not look inside.
    parsed = make_dataclass(kind.__name__, members, kw_only=True, namespace={"__module__": __name__})
    return Annotated[parsed | None, Parameter(name="*")]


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


def asked_language(arguments: Sequence[str]) -> Language | None:
    """Help and usage errors come before the parser has read ``--lang``."""
    line = f" {' '.join(arguments).replace('=', ' ')} "
    return next((lang for lang in LANGUAGES if f" --lang {lang} " in line), None)


def reword(error: cyclopts.CycloptsError, commands: Iterable[str]) -> Text:
    command, unused = " ".join(["voisin", *(error.command_chain or ())]), error.unused_tokens or []
    match error:
        case cyclopts.UnknownCommandError():
            return msg(
                'There is no command "{name}". {hint}', name=unused[0], hint=suggest(unused[0], commands)
            )
        case cyclopts.UnknownOptionError(token=token, argument_collection=known):
            name = (token.keyword or token.value).partition("=")[0]
            options = [option for argument in known for option in argument.names if option.startswith("--")]
            return msg('There is no option "{name}". {hint}', name=name, hint=suggest(name, options))
        case cyclopts.UnusedCliTokensError():
            return msg(
                '"{words}" belongs to no option. Separate the items of a list by commas alone, and put '
                "a name that has spaces in quotes.",
                words=" ".join(unused),
            )
        case cyclopts.MissingArgumentError(argument=cyclopts.Argument() as argument, keyword=keyword):
            name = keyword or help_text(argument.name)
            if keyword is not None:
                return msg("{option} needs a value. See {command} --help.", option=name, command=command)
            return msg("{command} needs {option}. See {command} --help.", option=name, command=command)
        case cyclopts.RepeatArgumentError(token=token):
            return msg('"{name}" is given twice. Give it once, with all its values.', name=token.keyword)
        case cyclopts.CoercionError(token=cyclopts.Token() as token, target_type=wanted):
            choices = [choice for choice in get_args(wanted) if isinstance(choice, str)]
            hint = suggest(token.value, choices) if choices else msg("See {command} --help.", command=command)
            if wanted is int:
                hint = msg("Give a whole number.")
            return msg(
                '{option} cannot be "{value}". {hint}', option=token.keyword, value=token.value, hint=hint
            )
    error.verbose = False
    return str(error)
