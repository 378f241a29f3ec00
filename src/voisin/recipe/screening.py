"""Recognises columns that name rows and cannot help to predict them."""

from __future__ import annotations

import re

import numpy as np

from voisin.errors import VoisinError
from voisin.locale import Message, msg
from voisin.recipe.inputs import Floats, Rows
from voisin.table.columns import Column

MOST_LEVELS = 1_000

# Text with no more levels than this is a category, unless none of them repeats.
_FEW_LEVELS, _FEWEST_NAMES = 10, 3
_FEW_ROWS = 20
_WORD = re.compile(r"n°|[A-ZÉ]?[a-zéè]+|[A-Z]+(?![a-z])")
_IDENTIFIER_WORDS = {"id", "identifier", "identifiant", "uuid", "key", "matricule", "n°", "rownames"}
# These also name measurements, so they count only as a column's whole name.
_COUNTER_NAMES = {"index", "row", "ligne", "no", "num", "numero", "numéro", "obs", "unnamed", "pid", "uid"}
_ENTITIES = {"patient", "subject", "sujet", "customer", "client", "user", "utilisateur", "participant"}
_ENTITIES |= {"person", "personne", "individual", "individu", "student", "élève", "étudiant", "household"}
# As in "patient number" or "code client".
_LABEL_WORDS = {"code", "name", "nom", "number", "no", "nr", "num", "numero", "numéro", "ref", "du", "de"}
_TIME_WORDS = ("date", "time", "day", "week", "month", "year", "jour", "heure", "semaine", "mois", "année")
_BIRTH_WORDS = {"born", "dob", "naissance", "naiss", "né", "née"}


def _words(name: str) -> list[str]:
    return [word.casefold() for word in _WORD.findall(name.replace("N°", "n°"))]


def _named_as_identifier(name: str) -> bool:
    words = _words(name)
    return bool(_IDENTIFIER_WORDS.intersection(words[:1] + words[-1:]))


def reason_to_leave_out(column: Column, rows: Rows) -> Message | None:
    """Judged on ``rows`` alone, which are positions in the file, ascending."""
    if column.type.kind == "category":
        filled, count = column.tally(rows)
        labels = count == filled >= max(_FEWEST_NAMES, len(rows) / 2)
        if labels or (count > _FEW_LEVELS and 2 * count > filled):
            return msg("identifier or free text")
        if count > MOST_LEVELS:
            return msg("more than {limit} levels", limit=MOST_LEVELS)
        return None if filled else msg("empty")
    values = column.values[rows]
    if np.isnan(values).all():
        return msg("empty")
    return (
        msg("identifier")
        if column.type.kind == "number" and _numbers_rows(column.name, values, rows)
        else None
    )


def _numbers_rows(name: str, values: Floats, rows: Rows) -> bool:
    if (
        (len(rows) >= _FEW_ROWS or names_an_entity(name))
        and values[0] - rows[0] in (0, 1)
        and (values - rows == values[0] - rows[0]).all()
    ):
        return True
    counter = " ".join(_words(name)) in _COUNTER_NAMES
    if not (counter or _named_as_identifier(name)):
        return False
    present = values[~np.isnan(values)]
    distinct = len(np.unique(present))
    repeats_as_a_key = not counter and distinct > _FEW_ROWS
    return bool((present == np.round(present)).all()) and (distinct == len(present) or repeats_as_a_key)


def counts_rows(column: Column | None) -> bool:
    return column is not None and column.type.kind == "number" and bool((np.diff(column.values) == 1).all())


def check_levels(column: Column, rows: Rows) -> None:
    if len(column.levels) > MOST_LEVELS and column.tally(rows)[1] > MOST_LEVELS:
        raise VoisinError(
            msg(
                'Column "{column}" has {count} levels, and the limit is {limit}. '
                "Merge its rare levels, or leave it out with --drop.",
                column=column.name,
                count=len(column.levels),
                limit=MOST_LEVELS,
            )
        )


def names_an_entity(name: str) -> bool:
    """Whether a column's name suggests that its values stand for people or things."""
    words = set(_words(name)) - _LABEL_WORDS
    return _named_as_identifier(name) or (len(words) == 1 and words <= _ENTITIES)


def names_a_time(name: str) -> bool:
    return any(word in name.casefold() for word in _TIME_WORDS)


def names_a_birth(name: str) -> bool:
    """A date of birth is an age. It does not say when the row was recorded."""
    return bool(_BIRTH_WORDS.intersection(_words(name))) or "birth" in name.casefold()
