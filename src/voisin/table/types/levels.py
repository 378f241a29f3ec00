"""Reads a column as a category."""

from __future__ import annotations

import math
import re
import unicodedata
from collections import defaultdict
from typing import Any

from voisin.errors import abridge
from voisin.locale import msg
from voisin.table.column import Cell, Column, ColumnType, Label, date_text, level_key, shown
from voisin.table.types.parsing import days_of
from voisin.table.types.quantities import infinite
from voisin.table.types.spellings import Spellings

_CATEGORY, _CASED = ColumnType("category"), ColumnType("category", letter_case="kept")
_ALPHABET = 10
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


def category_column(spellings: Spellings, known: ColumnType | None = None) -> Column:
    present = spellings.present(among_words=True)
    labels = _labels([spellings.cells[position] for position in present])
    if labels and isinstance(labels[0], float) and math.inf in map(abs, labels):
        raise infinite(spellings.first(p for p, x in zip(present, labels, strict=True) if math.isinf(x)))
    keep_case = spellings.table.reading.keep_case or bool(known and known.letter_case)
    if len(labels) > 1 and isinstance(labels[0], str):
        keys = [level_key(label) for label in labels]
        if len(set(keys)) < len(keys):
            keep_case = keep_case or _case_has_meaning(spellings, labels)
            labels = _merge(
                spellings, present, labels, [" ".join(x.split()) for x in labels] if keep_case else keys
            )
    levels = sorted(set(labels))
    number = {level: position for position, level in enumerate(levels)}
    values = spellings.spread(present, [number[label] for label in labels], among_words=True)
    return Column(spellings.name, _CASED if keep_case else _CATEGORY, values, tuple(levels))


def _labels(cells: list[Any]) -> list[Any]:
    """Labels of one type, so that they can be sorted."""
    kinds = set(map(type, cells))
    if kinds <= {int} or kinds == {float} or kinds == {bool}:
        return cells
    if kinds == {int, float}:
        return [float(cell) for cell in cells]
    texts = [_text(cell) for cell in cells]
    return [int(text) for text in texts] if all(map(_INTEGER.fullmatch, texts)) else texts


def _text(cell: Cell) -> str:
    if isinstance(cell, str):
        return unicodedata.normalize("NFC", cell).strip()
    return str(cell) if cell is None or isinstance(cell, int | float) else date_text(days_of(cell))


def _case_has_meaning(spellings: Spellings, labels: list[str]) -> bool:
    """Genotypes (AA, Aa, aa), or an alphabet in both cases: merging those would destroy the column."""
    known = set(labels)
    letters = [label for label in known if len(label) == 1 and label.isupper()]
    pairs = sum(letter.lower() in known for letter in letters)
    genes = [
        label[0] for label in known if len(label) == 2 and label[0].isupper() and label[1] == label[0].lower()
    ]
    if pairs < _ALPHABET and not any(2 * gene in known or 2 * gene.lower() in known for gene in genes):
        return False
    message = msg(
        'In column "{column}", letter case tells levels apart, and was kept.', column=spellings.name
    )
    spellings.table.notify("case-kept", spellings.name, message)
    return True


def _merge(spellings: Spellings, present: list[int], labels: list[str], keys: list[str]) -> list[Label]:
    """Replace each label by the commonest spelling that has its key."""
    counts = spellings.counts
    groups: dict[str, dict[str, int]] = defaultdict(lambda: defaultdict(int))
    for position, key, label in zip(present, keys, labels, strict=True):
        groups[key][label] += counts[position]
    chosen = {key: max(sorted(group), key=group.__getitem__) for key, group in groups.items()}
    merged = sorted(
        {(label, chosen[key]) for key, label in zip(keys, labels, strict=True) if label != chosen[key]}
    )
    if merged:
        pairs = [msg('"{written}" as "{level}"', written=shown(a), level=shown(b)) for a, b in merged[:6]]
        message = msg(
            'In column "{column}", spellings of one level were merged, reading {pairs}. '
            "If they differ, use --keep-case.",
            column=spellings.name,
            pairs=abridge(pairs, 5),
        )
        spellings.table.notify("levels-merged", spellings.name, message)
    return _labels([chosen[key] for key in keys])
