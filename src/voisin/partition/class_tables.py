"""The titles and conclusions of a Partitioning, and the tables that describe each class."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from voisin.document.blocks import Block, Grid, Paragraph, joined
from voisin.document.text import shorten
from voisin.locale import Number, Text, msg, plural
from voisin.metrics.inertia_report import (
    MOST_COLUMNS_SHOWN,
    captions,
    classes_caption,
    columns_caption,
    in_steps_of,
    shown_classes,
)
from voisin.metrics.kernels.sums import Floats
from voisin.partition.profiles import Profile, Trait, traits
from voisin.partition.rows import Partition
from voisin.table.column import date_text

if TYPE_CHECKING:
    from voisin.partition.result import Partitioning


_METHODS = {"kmeans": msg("k-means"), "ward": msg("Ward")}
_FOUND_BY = {"kmeans": msg("Classes found by k-means"), "ward": msg("Classes found by Ward's method")}

_TRAITS_IN_BRIEF = 3
_TRAITS_IN_FULL = 5
_LEVELS_SHOWN = 6
_LONGEST_NAME = 28


def name(result: Partitioning, partition: Partition) -> Text:
    return _METHODS[result.options.method] if partition.by is None else partition.by


def heading(result: Partitioning, partition: Partition) -> Text:
    if partition.by is None:
        return _FOUND_BY[result.options.method]
    return msg('Classes of "{column}"', column=partition.by)


def title(result: Partitioning) -> Text:
    if result.found is None and result.comparisons:
        return msg("{count} partitions compared", count=len(result.partitions))
    return heading(result, result.partitions[0])


def method(result: Partitioning) -> Paragraph:
    if result.options.method == "ward":
        return Paragraph(
            msg(
                "Ward's method starts with each row on its own, then merges again and again the two groups "
                "whose union adds least to the inertia within classes. Classes are numbered from the largest."
            )
        )
    from voisin.partition.clustering import STARTS, sample_size

    rows = result.inertia.n
    sentences = [
        msg(
            "k-means gives each row to the nearest centre, moves each centre to the mean of its rows, and "
            "repeats until the centres settle. The best of {starts} starts is kept.",
            starts=STARTS,
        ),
        msg(
            "The starts are compared on a seeded sample of about {count} rows, "
            "and the best one then runs on all.",
            count=sample_size(rows),
        ),
        msg("Classes are numbered from the largest."),
    ]
    if sample_size(rows) == rows:
        del sentences[1]
    return Paragraph(joined(sentences, " "))


def conclusion(result: Partitioning) -> Paragraph:
    if result.explained is None:
        return Paragraph(msg("All the rows are equal, so there is no inertia to explain."), lead=True)
    sentences = [*_suggestion(result), *(_share(part) for part in result.partitions if part.by is not None)]
    if len(result.comparisons) == 1:
        index = result.comparisons[0].adjusted_rand
        sentences.append(msg("The two partitions have an adjusted Rand index of {index:.3f}.", index=index))
    return Paragraph(joined(sentences, " "), lead=True)


def _suggestion(result: Partitioning) -> Iterator[Text]:
    if result.suggested is None:
        return
    if len(result.candidates) > 1:
        yield msg(
            "{count} classes are suggested: they have the highest silhouette, {width:.3f}, and explain "
            "{share:.1%} of the inertia.",
            count=result.suggested,
            width=result.silhouette,
            share=result.explained,
        )
    else:
        yield plural(
            "A single class explains {share:.1%} of the inertia.",
            "The {n} classes explain {share:.1%} of the inertia.",
            result.suggested,
            share=result.explained,
        )
    indices = {count: found.inertia.calinski_harabasz for count, found in result.candidates.items()}
    rival = max(indices, key=lambda count: indices[count] or 0.0)
    if rival != result.suggested and indices[result.suggested] is not None:
        yield msg("The Calinski-Harabasz index prefers {count}.", count=rival)


def _share(partition: Partition) -> Text:
    return msg(
        'The {count} classes of "{column}" explain {share:.1%} of the inertia.',
        count=len(partition.classes),
        column=partition.by,
        share=partition.inertia.explained,
    )


def overview(partition: Partition) -> Grid:
    inertia = partition.inertia
    rows: list[list[Text]] = []
    for code in shown_classes(inertia).tolist():
        brief = [_brief(trait) for trait in traits(partition.profiles, code)[:_TRAITS_IN_BRIEF]]
        count, width = int(inertia.counts[code]), float(partition.silhouette.by_class[code])
        figures = [Number(count), Number(count / inertia.n, ".1%"), Number(width, ".3f")]
        rows.append([str(partition.classes[code]), *figures, joined(brief or ["–"], ", ")])
    header: list[Text] = [msg("Class"), msg("Rows"), msg("Share"), msg("Silhouette"), msg("Set apart by")]
    return Grid(header, rows, classes_caption(inertia))


def trait_table(partition: Partition) -> Block:
    rows: list[list[Text]] = []
    for code in shown_classes(partition.inertia).tolist():
        for rank, trait in enumerate(traits(partition.profiles, code)[:_TRAITS_IN_FULL]):
            label = "" if rank else str(partition.classes[code])
            means = _written(trait.profile, trait.measure, trait.means)
            figures = [Number(trait.gap, "+.2f"), Number(trait.test_value, "+.1f")]
            rows.append([label, _measure_name(trait.profile, trait.measure), *means, *figures])
    if not rows:
        return Paragraph(msg("No column sets any class clearly apart."))
    header: list[Text] = [
        msg("Class"),
        msg("Column"),
        msg("In the class"),
        msg("All rows"),
        msg("Gap"),
        msg("Test value"),
    ]
    guide = msg(
        "The gap runs from the other rows to the class, in standard deviations. A class drawn at random "
        "would seldom have a test value beyond ±2."
    )
    warning = msg("These classes were made from the same columns, so the values rank them but prove nothing.")
    return Grid(header, rows, captions(guide, warning if partition.by is None else None))


def profile_table(partition: Partition) -> Grid:
    codes, columns = shown_classes(partition.inertia).tolist(), shown_columns(partition, MOST_COLUMNS_SHOWN)
    striking = {
        (trait.profile.name, trait.measure, code)
        for code in codes
        for trait in traits(partition.profiles, code)[:_TRAITS_IN_BRIEF]
    }
    rows: list[list[Text]] = []
    marked = set()
    for profile in (partition.profiles[column] for column in columns):
        for measure in shown_levels(profile).tolist():
            marked |= {
                (len(rows), i + 1) for i, c in enumerate(codes) if (profile.name, measure, c) in striking
            }
            means = _written(profile, measure, profile.means[[*codes, -1], measure])
            rows.append([_measure_name(profile, measure), *means])
    header: list[Text] = [msg("Column"), *(str(partition.classes[code]) for code in codes), msg("All rows")]
    ordinal = any(profile.source.order for profile in partition.profiles)
    caption = captions(
        msg(
            "Means and shares by class, before filling and scaling. The most telling of each class stand out."
        ),
        msg("The levels of an ordinal column count as 1, 2, 3…") if ordinal else None,
        levels_caption(partition),
        columns_caption(len(columns), len(partition.profiles)),
    )
    return Grid(header, rows, caption, frozenset(marked))


def typical_rows(partition: Partition, X: Floats) -> Grid:
    codes, inputs, centres = shown_classes(partition.inertia), partition.inputs, partition.inertia.centres
    nearest = []
    for code in codes:
        members = np.flatnonzero(partition.codes == code)
        nearest.append(members[((X[members] - centres[code]) ** 2).sum(axis=1).argmin()])
    rows: list[list[Text]] = [[msg("Row"), *(Number(int(inputs.row_numbers[row]), "d") for row in nearest)]]
    for column in shown_columns(partition, MOST_COLUMNS_SHOWN):
        cells = [inputs.show(row, column) for row in nearest]
        rows.append([inputs.sources[column].name, *cells])
    header: list[Text] = [msg("Class"), *(str(partition.classes[code]) for code in codes)]
    return Grid(header, rows, msg("The row nearest to the centre of each class."))


def shown_columns(partition: Partition, most: int) -> list[int]:
    """The columns that the classes explain best, in the table's order."""
    shares = np.array([profile.explained for profile in partition.profiles])
    return sorted(np.argsort(-shares, kind="stable")[:most].tolist())


def shown_levels(profile: Profile) -> NDArray[np.intp]:
    """The commonest, in their own order. A column that is no category has one measure."""
    return np.sort(np.argsort(-profile.means[-1], kind="stable")[:_LEVELS_SHOWN])


def levels_caption(partition: Partition) -> Text | None:
    cut = msg("A category shows its {count} commonest levels at most.", count=_LEVELS_SHOWN)
    return cut if any(profile.means.shape[1] > _LEVELS_SHOWN for profile in partition.profiles) else None


def _brief(trait: Trait) -> Text:
    if trait.profile.levels:
        return _measure_name(trait.profile, trait.measure)
    return shorten(trait.profile.name, _LONGEST_NAME) + ("\u00a0↑" if trait.gap > 0 else "\u00a0↓")


def _measure_name(profile: Profile, measure: int) -> Text:
    return joined([profile.name, profile.levels[measure]], " = ") if profile.levels else profile.name


def _written(profile: Profile, measure: int, means: Floats) -> list[Text]:
    deviation = float(profile.deviations[measure])
    if profile.levels:
        return [Number(float(share), ".1%") for share in means]
    if profile.source.holds_dates:
        # The time of day is noise in dates that span weeks.
        days = np.round(means) if deviation > 7 else means
        return [Number(None) if np.isnan(day) else date_text(day) for day in days]
    return list(in_steps_of(profile.counted(means), deviation / 10))
