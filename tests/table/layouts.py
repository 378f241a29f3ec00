"""Random tables in the layouts that archives use, and random damage to them."""

import random
from typing import NamedTuple

import voisin as vs
from voisin.table.options import Reading
from voisin.table.read.tables import read_parts

NAMES = ["len", "wid", "age", "kind", "site", "mass", "note"]
LEVELS = ["oak", "elm", "ash", "red fir"]
TEXTS = ["a\\b", 'a "big" one', "x, y; z", "C:\\new", "plain", "tall elm", '12"']
STRAYS = ['"leaning', 'girth 12"', '"big" one', "fine", "fine", "fine"]
TITLES = ["Trees of the north plot", "# measured in 2019", "|held-out part", "Source: survey, 2020", "Trees"]
BLANKS = [" ", "   ", "\t", " \t", "\u00a0 "]
PIECES = [*',;"\n\r \t|#\\.-:%0e\0é', '""', '\\"', "\r\n", "\n\n", "NA", "1,10", "Total", "20240131", "007"]
PIECES += ["len,wid\n", "sep=", "1/2/29", "1/2/30", "\ufeff", "\x85", '","', "class", "2019"]


class Written(NamedTuple):
    text: str
    # None where the file has no header.
    names: list[str] | None
    rows: list[list[str]]


def random_rows(chance, width, comma, texts):
    def column(kind):
        return {
            "whole": lambda: str(chance.randrange(100)),
            "decimal": lambda: f"{chance.uniform(-5, 50):.2f}".replace(".", "," if comma else "."),
            "date": lambda: f"2021-{chance.randint(1, 12):02}-{chance.randint(1, 28):02}",
            "level": lambda: chance.choice(LEVELS),
            "text": lambda: chance.choice(texts),
        }[kind]

    kinds = ["decimal", "whole", *chance.choices(["whole", "decimal", "date", "level", "text"], k=width - 2)]
    makers = list(map(column, chance.sample(kinds, width)))
    return [[make() for make in makers] for _ in range(chance.randint(12, 40))]


def random_file(seed):
    chance = random.Random(seed)
    style = chance.choice([",", ";", "\t", "|", "blanks", "R", "unquoted"])
    width = chance.randint(2, len(NAMES))
    rows = random_rows(chance, width, style == ";", STRAYS if style == "unquoted" else TEXTS)
    names = None if chance.random() < 0.25 else NAMES[:width]

    def line(cells):
        if style == "unquoted":
            return "\t".join(cells)
        if style == "R":
            return " ".join(
                '"' + c.replace('"', '\\"') + '"' if c[0].isalpha() or '"' in c else c for c in cells
            )
        marks = '" ' if style == "blanks" else '"' + style
        first, *others = ('"' + c.replace('"', '""') + '"' if set(c) & set(marks) else c for c in cells)
        return first + "".join((chance.choice(BLANKS) if style == "blanks" else style) + c for c in others)

    heading = [line(names)] if names else []
    if names and chance.random() < 0.4:
        heading += map(line, chance.sample([["(cm)"] * width, ["-----"] * width, ["continuous"] * width], 2))
    body = list(map(line, rows))
    if names and chance.random() < 0.3:
        cut = chance.randrange(1, len(body))
        body[cut:cut] = [
            *chance.choice([[], [""], ["", "South plot is next to it and has more elms"]]),
            *heading,
        ]
    # Between blanks, a title as wide as the table would be its header, and one word less would be R's.
    titles = [title for title in TITLES if len(title.split()) - width not in (-1, 0, 1) or style in ",;\t|"]
    above = chance.sample(titles, chance.randint(0, min(2, len(titles))))
    above = [] if style == "," and width == 2 else above
    below = chance.choice([[], [], ["", "Note: the trees were all measured in the same week of May"]])
    lines = [*above, *[""] * chance.randint(0, 1), *heading, *body, *below]
    return Written(chance.choice(["\n", "\r\n"]).join(lines) + "\n", names, rows)


def damaged_file(seed):
    """The bytes, and options to read them with."""
    chance, text = random.Random(seed), random_file(seed).text
    text = text[: chance.choice([None, None, chance.randrange(120)])]
    for _ in range(chance.choice([1, 3, 30])):
        start = chance.randint(0, len(text))
        piece = chance.choice(["", *PIECES, text[start : start + 40]]) * chance.choice([1, 1, 1, 2, 50])
        text = text[:start] + piece + text[start + chance.choice([0, 0, 1, 20]) :]
    options = {"header": [0, 1, 3], "uneven": ["pad", "skip"], "delimiter": " \t,\\^]é", "decimal": ".,"}
    chosen = {name: chance.choice(values) for name, values in options.items() if chance.random() < 0.25}
    return text.encode(chance.choice(["utf-8"] * 8 + ["utf-16", "cp1252"]), "replace"), chosen


def cells_in(tables):
    columns = ([cells.to_list() for cells in table.cells.values()] for table in tables)
    return [[cell or "" for cell in row] for table in columns for row in zip(*table, strict=True)]


def is_read(path, options):
    """Whether every column is typed, whole and in parts. Any error but a VoisinError escapes."""
    try:
        for table in (vs.read_table(path, **options), *read_parts(path, Reading(**options))):
            assert all(len(column.values) == len(table) for column in table.columns(table.names))
    except vs.VoisinError as error:
        assert str(error)
        return False
    return True
