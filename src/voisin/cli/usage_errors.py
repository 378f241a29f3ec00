"""What the parser refuses, said as voisin says any other mistake."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import get_args

import cyclopts

from voisin.errors import suggest
from voisin.locale import LANGUAGES, Language, Text, help_text, msg


def asked_language(arguments: Sequence[str]) -> Language | None:
    """Help and usage errors come before the parser has read ``--lang``."""
    line = f" {' '.join(arguments).replace('=', ' ')} "
    return next((lang for lang in LANGUAGES if f" --lang {lang} " in line), None)


def refuse_fractions(arguments: cyclopts.ArgumentCollection) -> None:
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
