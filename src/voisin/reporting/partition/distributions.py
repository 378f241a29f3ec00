"""Each column by class: box plots, or the shares of a category's levels."""

from __future__ import annotations

import numpy as np

from voisin.clustering.ledger import Floats
from voisin.clustering.partition import Partition
from voisin.clustering.presenting import (
    MOST_COLUMNS_SHOWN,
    captions,
    classes_caption,
    columns_caption,
    shown_classes,
)
from voisin.clustering.profiles import Profile
from voisin.document.blocks import joined
from voisin.document.charts import Axis, Boxes, Chart, Labels, Panels, Tiles
from voisin.locale import Number, Text, msg
from voisin.recipe.inputs import Rows
from voisin.reporting.partition.classes import levels_caption, shown_columns, shown_levels
from voisin.reporting.partition.scatter import axis_of, drawable


def distributions(partition: Partition, sharing: int) -> Panels:
    """``sharing`` partitions divide the report's room for charts between them."""
    codes, inputs = shown_classes(partition.inertia), partition.inputs
    names = [str(partition.classes[code]) for code in codes]
    members = [np.flatnonzero(partition.codes == code) for code in codes]
    columns = shown_columns(partition, max(MOST_COLUMNS_SHOWN // sharing, 20))
    charts = []
    for column in columns:
        profile, source = partition.profiles[column], inputs.sources[column]
        title = joined([profile.name, " (", Number(profile.explained, ".0%"), ")"])
        if profile.role == "category":
            charts.append(_shares(title, profile, codes, names))
            continue
        values = drawable(source, inputs.values[:, column])
        boxes = Boxes.of([values[rows] for rows in members])
        charts.append(_boxes(title, boxes, axis_of(source, None), names))
    guide = msg(
        "Each title gives the share of the column's variance that the classes explain. A box holds the "
        "middle half of a class and marks its median. Whiskers reach up to 1.5 box lengths further; rows "
        "beyond are not drawn."
    )
    cuts = classes_caption(partition.inertia), columns_caption(len(columns), len(inputs.sources))
    return Panels(charts, captions(guide, levels_caption(partition), *cuts), msg("Distributions by class"))


def _boxes(title: Text, boxes: Boxes, values: Axis, names: list[str]) -> Chart:
    classes = Axis(categories=names)
    # Boxes stand, three charts to a row, if the names of the classes fit under them.
    if not values.categories and len(names) * (max(map(len, names)) + 1) <= 24 and len(names) <= 6:
        return Chart(title, classes, values, [boxes], names)
    return Chart(title, values, classes, [boxes], names)


def _shares(title: Text, profile: Profile, codes: Rows, names: list[str]) -> Chart:
    levels = shown_levels(profile)
    shares: Floats = profile.means[np.ix_(codes, levels)]
    across, down = np.arange(len(levels)), np.arange(len(codes))
    x, y = np.meshgrid(across, down)
    labels = Labels(x.ravel(), y.ravel(), [Number(share, ".0%") for share in shares.ravel().tolist()])
    horizontal = Axis(categories=[profile.levels[level] for level in levels])
    return Chart(title, horizontal, Axis(categories=names), [Tiles(across, down, shares), labels], names)
