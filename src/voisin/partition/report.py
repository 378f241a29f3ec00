"""A Partitioning on one screen, and its full report."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from voisin.document.blocks import (
    Blocks,
    Bullets,
    Document,
    Grid,
    Marked,
    Paragraph,
    Section,
    joined,
    sentences,
)
from voisin.document.charts import Axis, Chart, Line, Panels, Rule
from voisin.document.sections import notices_section, repeating_section
from voisin.document.text import shorten
from voisin.locale import Number, Text, msg, plural
from voisin.metrics.inertia_report import (
    MOST_COLUMNS_SHOWN,
    Shown,
    columns_caption,
    decomposition,
    in_steps_of,
    share_explained,
    totals,
)
from voisin.metrics.outcome import Floats
from voisin.partition.charts import (
    Plane,
    dendrogram,
    distributions,
    levels_caption,
    shown_columns,
    shown_levels,
)
from voisin.partition.clustering import STARTS, sample_size
from voisin.partition.result import Agreement, Partition, Partitioning, Profile, Trait
from voisin.recipe.report import column_summary, column_table
from voisin.table.column import date_text

_METHODS = {"kmeans": msg("k-means"), "ward": msg("Ward")}
_FOUND_BY = {"kmeans": msg("Classes found by k-means"), "ward": msg("Classes found by Ward's method")}

# What sets a class apart must fit on one line of a terminal. A report has more room.
_TRAITS_IN_BRIEF, _LONGEST_NAME, _TRAITS_IN_FULL = 3, 28, 5
# In dates that vary by more days than this, the time of day is noise.
_WEEK = 7

_PREPARED = msg("These figures are those of the prepared columns: filled, coded and scaled.")

_SCORES = {
    "explained": (msg("Share explained"), ".1%"),
    "silhouette": (msg("Silhouette"), ".3f"),
    "calinski_harabasz": (msg("Calinski-Harabasz"), ",.1f"),
}

_GUIDE = Bullets(
    [
        msg(
            "The share explained is the inertia between classes over the total. More classes raise it even "
            "in noise, so look for the bend in its curve."
        ),
        msg(
            "The silhouette, from −1 to 1, says how much nearer rows are to their own class than to the "
            "next. Above 0.5 the classes are distinct; below 0.25 they overlap."
        ),
        msg(
            "The Calinski-Harabasz index divides the inertia between classes by that within them, and allows "
            "for the number of classes. Higher is better."
        ),
    ]
)
_ON_COMPARING = msg(
    "More classes tend to explain more, which the silhouette and the Calinski-Harabasz index allow for. "
    "The adjusted Rand index is 1 for two partitions that group the rows alike, and near 0 "
    "for unrelated ones."
)


def summarise(result: Partitioning) -> Document:
    """The conclusion comes last, where the eye is when a command ends."""
    blocks: Blocks = [
        notices_section(result.notices),
        Section(msg("Columns"), column_summary(result.prepared.columns)),
        Section(msg("The number of classes"), _count_table(result) if result.candidates else None),
        [Section(_heading(result, one), [_overview(one), totals(one.inertia)]) for one in result.partitions],
        Section(msg("Comparison"), _comparison(result)),
        _conclusion(result),
    ]
    return Document(joined([_title(result), _rows(result)], " · "), blocks)


def compose(result: Partitioning, show_rows: bool = False) -> Document:
    prepared, compared = result.prepared, bool(result.comparisons)
    plane = Plane.of(prepared.X, prepared.inputs, result.plotted, result.options.seed)
    distances = msg(
        "Distances between rows are Euclidean, on {columns}, prepared as follows.",
        columns=plural("{n} column", "{n} columns", len(prepared.inputs.sources)),
    )
    blocks: list[Blocks] = [
        _conclusion(result),
        notices_section(result.notices),
        Section(msg("The data"), [distances, column_table(prepared.columns)]),
        Section(msg("The number of classes"), _finding(result) if result.candidates else None),
        Section(msg("Comparison"), compared and [_ON_COMPARING, _comparison(result)]),
    ]
    for partition in result.partitions:
        sections = _account(result, partition, plane, show_rows)
        blocks.append(Section(_heading(result, partition), sections) if compared else sections)
    blocks.append(repeating_section(result.table, result.command, result.options.seed))
    return Document(_title(result), blocks, sentences(result.table.source, _rows(result), separator=" · "))


def _title(result: Partitioning) -> Text:
    if result.comparisons and not result.candidates:
        return msg("{count} partitions compared", count=len(result.partitions))
    return _heading(result, result.partitions[0])


def _heading(result: Partitioning, partition: Partition) -> Text:
    if partition.by is None:
        return _FOUND_BY[result.options.method]
    return msg('Classes of "{column}"', column=partition.by)


def _name(result: Partitioning, partition: Partition) -> Text:
    return _METHODS[result.options.method] if partition.by is None else partition.by


def _rows(result: Partitioning) -> Text:
    dropped = len(result.table) - result.inertia.n
    left_out = dropped > 0 and plural("{n} row left out", "{n} rows left out", dropped)
    return sentences(plural("{n} row", "{n} rows", result.inertia.n), left_out, separator=", ")


def _conclusion(result: Partitioning) -> Paragraph:
    if result.explained is None:
        return Paragraph(share_explained(result.inertia), lead=True)
    said = [_suggestion(result) if one.by is None else _share(one) for one in result.partitions]
    if len(result.comparisons) == 1:
        index = result.comparisons[0].adjusted_rand
        said.append(msg("The two partitions have an adjusted Rand index of {index:.3f}.", index=index))
    return Paragraph(sentences(*said), lead=True)


def _suggestion(result: Partitioning) -> Text:
    if len(result.candidates) == 1:
        return share_explained(result.inertia)
    reason = msg(
        "{count} classes are suggested: they have the highest silhouette, {width:.3f}, and explain "
        "{share:.1%} of the inertia.",
        count=result.suggested,
        width=result.silhouette,
        share=result.explained,
    )
    rival = max(
        result.candidates, key=lambda count: result.candidates[count].inertia.calinski_harabasz or 0.0
    )
    differs = rival != result.suggested and result.inertia.calinski_harabasz is not None
    return sentences(reason, differs and msg("The Calinski-Harabasz index prefers {count}.", count=rival))


def _share(partition: Partition) -> Text:
    return msg(
        'The {count} classes of "{column}" explain {share:.1%} of the inertia.',
        count=len(partition.classes),
        column=partition.by,
        share=partition.inertia.explained,
    )


def _finding(result: Partitioning) -> Blocks:
    counts = list(result.candidates)
    charts = [
        Chart(
            title,
            Axis(msg("Classes"), whole=True),
            Axis(percent=spec.endswith("%")),
            [Rule(x=result.suggested), Line(counts, values, markers=True)],
        )
        for title, values, spec in _scores(list(result.candidates.values()))
    ]
    caption, row_numbers = msg("The dashed line is the number suggested."), result.prepared.inputs.row_numbers
    return [
        _method(result),
        _count_table(result),
        len(counts) > 1 and Panels(charts, caption, msg("Scores by number of classes")),
        _GUIDE,
        result.hierarchy is not None and dendrogram(result.hierarchy, result.partitions[0], row_numbers),
    ]


def _method(result: Partitioning) -> Text:
    if result.options.method == "ward":
        return msg(
            "Ward's method starts with each row on its own, then merges again and again the two groups "
            "whose union adds least to the inertia within classes. Classes are numbered from the largest."
        )
    method = msg(
        "k-means gives each row to the nearest centre, moves each centre to the mean of its rows, and "
        "repeats until the centres settle. The best of {starts} starts is kept.",
        starts=STARTS,
    )
    sampled = sample_size(result.inertia.n)
    sampling = msg(
        "The starts are compared on a seeded sample of about {count} rows, "
        "and the best one then runs on all.",
        count=sampled,
    )
    return sentences(
        method, sampled < result.inertia.n and sampling, msg("Classes are numbered from the largest.")
    )


def _scores(partitions: Sequence[Partition]) -> list[tuple[Text, Floats, str]]:
    """For each score: its title, its value in each partition, and its format."""
    records = [partition.scores() for partition in partitions]
    return [
        (title, np.array([record[name] for record in records], float), spec)
        for name, (title, spec) in _SCORES.items()
    ]


def _count_table(result: Partitioning) -> Grid:
    """Among several, the number suggested and the best value of each index are marked."""
    partitions, several = list(result.candidates.values()), len(result.candidates) > 1
    explained, *indices = _scores(partitions)

    def marking(values: Iterable[float], best: float | None) -> list[Marked]:
        return [Marked(value, several and value == best) for value in values]

    return Grid.of_columns(
        [
            (msg("Classes"), marking(result.candidates, result.suggested)),
            explained,
            *((title, marking(values, np.fmax.reduce(values)), spec) for title, values, spec in indices),
            (msg("Smallest class"), [partition.inertia.counts.min() for partition in partitions]),
        ]
    )


def _comparison(result: Partitioning) -> Blocks:
    names = msg("Partition"), [_name(result, one) for one in result.partitions]
    counts = msg("Classes"), [len(one.classes) for one in result.partitions]
    crossed = [_cross_table(result, agreement) for agreement in result.comparisons]
    return crossed and [Grid.of_columns([names, counts, *_scores(result.partitions)]), crossed]


def _cross_table(result: Partitioning, agreement: Agreement) -> Grid:
    down, across = Shown.of(agreement.first.inertia), Shown.of(agreement.second.inertia)
    counts = agreement.table[np.ix_(down.codes, across.codes)]
    corner = joined([_name(result, agreement.first), _name(result, agreement.second)], " \\ ")
    index = msg("Adjusted Rand index: {index}.", index=Number(agreement.adjusted_rand, ".3f"))
    caption = sentences(index, down.caption, across.caption)
    return Grid([corner, *across.names], zip(down.names, *counts.T, strict=True), caption)


def _account(result: Partitioning, partition: Partition, plane: Plane, show_rows: bool) -> Blocks:
    classes = Shown.of(partition.inertia, show_rows)
    picture = _overview(partition, show_rows), totals(partition.inertia), plane.chart(partition, show_rows)
    profiles = _trait_table(partition, classes), _profile_table(partition, classes)
    typical = show_rows and _typical_rows(partition, classes, result.prepared.X)
    charts = distributions(partition, classes, len(result.partitions)) if classes.names else None
    return [
        Section(msg("The classes"), picture),
        Section(msg("What sets each class apart"), [profiles, typical] if classes.names else classes.caption),
        Section(msg("Each column by class"), charts),
        Section(msg("The inertia, step by step"), [_PREPARED, decomposition(partition.inertia, show_rows)]),
    ]


def _overview(partition: Partition, show_rows: bool = True) -> Grid:
    inertia, (codes, names, _) = partition.inertia, Shown.of(partition.inertia)
    detailed = Shown.of(inertia, show_rows)
    traits = [partition.traits(code)[:_TRAITS_IN_BRIEF] if code in detailed.codes else [] for code in codes]
    return Grid.of_columns(
        [
            (msg("Class"), names),
            (msg("Rows"), inertia.counts[codes]),
            (msg("Share"), inertia.counts[codes] / inertia.n, ".1%"),
            (msg("Silhouette"), partition.silhouette.by_class[codes], ".3f"),
            (msg("Set apart by"), [joined(map(_brief, own), ", ") if own else "–" for own in traits]),
        ],
        detailed.caption,
    )


def _trait_table(partition: Partition, classes: Shown) -> Blocks:
    rows = [
        [
            "" if rank else name,
            _measure_name(trait.profile, trait.measure),
            *_written(trait.profile, trait.measure, trait.means),
            Number(trait.gap, "+.2f"),
            Number(trait.test_value, "+.1f"),
        ]
        for code, name in zip(classes.codes, classes.names, strict=True)
        for rank, trait in enumerate(partition.traits(code)[:_TRAITS_IN_FULL])
    ]
    if not rows:
        return msg("No column sets any class clearly apart.")
    header = msg("Class"), msg("Column"), msg("In the class"), msg("All rows"), msg("Gap"), msg("Test value")
    guide = msg(
        "The gap runs from the other rows to the class, in standard deviations. A class drawn at random "
        "would seldom have a test value beyond ±2."
    )
    warning = msg("These classes were made from the same columns, so the values rank them but prove nothing.")
    return Grid(header, rows, sentences(guide, partition.by is None and warning))


def _profile_table(partition: Partition, classes: Shown) -> Grid:
    codes, columns = [*classes.codes, -1], shown_columns(partition, MOST_COLUMNS_SHOWN)
    traits = (trait for code in classes.codes for trait in partition.traits(code)[:_TRAITS_IN_BRIEF])
    striking = {(trait.profile, trait.measure, trait.code) for trait in traits}
    rows = []
    for profile in (partition.profiles[column] for column in columns):
        for measure in shown_levels(profile):
            means = _written(profile, measure, profile.means[codes, measure])
            marks = ((profile, measure, code) in striking for code in codes)
            rows.append([_measure_name(profile, measure), *map(Marked, means, marks)])
    ordinal = any(profile.source.order for profile in partition.profiles)
    caption = sentences(
        msg(
            "Means and shares by class, before filling and scaling. The most telling of each class stand out."
        ),
        ordinal and msg("The levels of an ordinal column count as 1, 2, 3…"),
        levels_caption(partition),
        columns_caption(len(columns), len(partition.profiles)),
    )
    return Grid([msg("Column"), *classes.names, msg("All rows")], rows, caption)


def _typical_rows(partition: Partition, classes: Shown, X: Floats) -> Grid:
    inputs, centres, nearest = partition.inputs, partition.inertia.centres, []
    for code in classes.codes:
        members = np.flatnonzero(partition.codes == code)
        nearest.append(members[((X[members] - centres[code]) ** 2).sum(axis=1).argmin()])
    rows = [[msg("Row"), *(Number(int(inputs.row_numbers[row]), "d") for row in nearest)]]
    for column in shown_columns(partition, MOST_COLUMNS_SHOWN):
        rows.append([inputs.sources[column].name, *(inputs.show(row, column) for row in nearest)])
    return Grid([msg("Class"), *classes.names], rows, msg("The row nearest to the centre of each class."))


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
        days = np.round(means) if deviation > _WEEK else means
        return [Number(None) if np.isnan(day) else date_text(day) for day in days]
    return list(in_steps_of(profile.counted(means), deviation / 10))
