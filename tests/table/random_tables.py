"""Seeded tables to write in any format, and seeded damage to do to a file."""

import datetime
import random
import re

import voisin as vs

WORDS = [
    "oak",
    "Zoé",
    "a,b",
    'say "hi"',
    "it's",
    "50 %",
    "a\\b",
    "{x}",
    "<r>",
    "_x0041_",
    "日本",
    "a;b",
    "two  gaps",
]
EXTREMES = [b"0", b"-1", b"65536", b"1048576", b"2147483647", b"4294967295", b"9" * 20, b"1e308", b""]


def random_columns(seed, digits=17, words=WORDS):
    """The first column has no gap, so that no row is empty."""
    rng = random.Random(seed)
    makers = {
        "N": lambda: rng.randint(-(10**6), 10**6),
        "X": lambda: float(f"{rng.gauss(0, 1) * 10 ** rng.randint(-8, 8):.{digits}g}"),
        "W": lambda: rng.choice(words),
        "D": lambda: datetime.date(1901, 1, 1) + datetime.timedelta(rng.randrange(60_000)),
        "T": lambda: (
            datetime.datetime(1950, 1, 1, 0, 0, 1) + datetime.timedelta(seconds=2 * rng.randrange(10**9))
        ),
    }
    rows, kinds = rng.randint(3, 30), ["N", *makers, *rng.choices(list(makers), k=rng.randrange(3))]
    return {
        f"{kind}{place}": [
            None if place and row and rng.random() < 0.15 else makers[kind]() for row in range(rows)
        ]
        for place, kind in enumerate(kinds)
    }


def read_cells(source, **options):
    table = vs.read_table(source, **options)
    return {
        name: [None if cell == "" else cell for cell in cells.to_list()]
        for name, cells in table.cells.items()
    }


def damage(content, rng):
    for _ in range(rng.randint(1, 3)):
        at, length = rng.randrange(len(content) + 1), rng.choice([1, 1, 2, 4, 8, 60])
        numbers = list(re.finditer(rb"\d+", content))
        match rng.randrange(7):
            case 0:
                content = content[:at] + rng.randbytes(length) + content[at + length :]
            case 1:
                content = (
                    content[:at] + rng.choice([b"\xff", b"\x7f", b"\0"]) * length + content[at + length :]
                )
            case 2:
                content = content[:at] + content[at + length :]
            case 3:
                content = content[:at] + content[at : at + length] * rng.choice([2, 50]) + content[at:]
            case 4 if rng.random() < 0.3:
                content = content[:at]
            case _ if numbers:
                number = rng.choice(numbers)
                content = content[: number.start()] + rng.choice(EXTREMES) + content[number.end() :]
    return content
