"""What to say of the columns that a recipe adds to the user's own."""

from __future__ import annotations

from voisin.legend import Legend
from voisin.locale import Message, msg


def trend_note(legend: Legend) -> list[Message]:
    """One sentence if the matrix has a trend, and else none."""
    names = {feature.source for feature in legend.features if feature.kind == "trend"}
    return [
        msg(
            "{name} is not in the table: it is a linear prediction of the target from all the columns, "
            "which brings together rows whose targets should be alike.",
            name=name,
        )
        for name in names
    ]
