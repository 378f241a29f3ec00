"""Small made-up tables, and ways to look into a Document."""

import numpy as np

import voisin as vs
from voisin.document.blocks import Grid, Section
from voisin.locale import Number, render

CLASSIC = {"k": "1:7", "classic": True, "cv": 3}


def table(rows=150, columns=3, classes=("no", "yes"), gaps=False):
    """The target ``y`` follows the first column. Without classes, it is a number."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(columns, rows))
    y = X[0] + rng.normal(size=rows) / 2
    if classes:
        y = [classes[rank * len(classes) // rows] for rank in y.argsort().argsort()]
    for column in range(columns if gaps else 0):
        X[column, rng.choice(rows, 1 + column % 7)] = np.nan
    return {f"c{column}": values for column, values in enumerate(X)} | {"y": y}


def study(data=None, target="y", **options):
    return vs.study(table() if data is None else data, target, **CLASSIC | options)


def blocks_of(blocks):
    for block in blocks:
        yield block
        if isinstance(block, Section):
            yield from blocks_of(block.blocks)


def grid(document, heading):
    """The columns of the first table that has this heading, with raw numbers."""
    for block in blocks_of(document.blocks):
        if isinstance(block, Grid) and heading in (header := [render(cell) for cell in block.header]):
            raw = [
                [cell.value if isinstance(cell, Number) else render(cell) for cell in row]
                for row in block.rows
            ]
            return dict(zip(header, map(list, zip(*raw, strict=True)), strict=True))
    raise LookupError(heading)


def words(result, lang="en"):
    """A result's text on one line, with plain spaces."""
    return " ".join(result.text(lang).split())
