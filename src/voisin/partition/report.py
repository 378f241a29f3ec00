"""A Partitioning on one screen, and its full report."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from voisin.document.blocks import Block, Bullets, Document, Grid, Paragraph, Section, joined
from voisin.document.charts import Axis, Chart, Line, Panels, Rule
from voisin.document.sections import notices_section, repeating_section
from voisin.document.text import shorten
from voisin.locale import Number, Text, msg, plural
from voisin.metrics.inertia_report import (
    MOST_COLUMNS_SHOWN,
    captions,
    classes_caption,
    columns_caption,
    decomposition,
    in_steps_of,
    shown_classes,
    totals,
)
from voisin.metrics.kernels import Floats
from voisin.partition.charts import (
    Plane,
    dendrogram,
    distributions,
    levels_caption,
    shown_columns,
    shown_levels,
)
from voisin.partition.clustering import STARTS, sample_size
from voisin.partition.result import Agreement, Partition, Partitioning, Profile, Trait, traits
from voisin.recipe.report import column_summary, column_table
from voisin.table.column import date_text

_METHODS = {"kmeans": msg("k-means"), "ward": msg("Ward")}
_FOUND_BY = {"kmeans": msg("Classes found by k-means"), "ward": msg("Classes found by Ward's method")}

# What sets a class apart must fit on one line of a terminal. A report has more room.
_TRAITS_IN_BRIEF, _LONGEST_NAME, _TRAITS_IN_FULL = 3, 28, 5
# In dates that vary by more days than this, the time of day is noise.
_WEEK = 7

_PREPARED = Paragraph(msg("These figures are those of the prepared columns: filled, coded and scaled."))

_SCORES = {
    "explained": (msg("Share explained"), ".1%"),
    "silhouette": (msg("Silhouette"), ".3f"),
    "calinski_harabasz": (msg("Calinski-Harabasz"), ",.1f"),
}
_TITLES = [title for title, _ in _SCORES.values()]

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
    blocks: list[Block] = [
        notices_section(result.notices),
        Section(msg("Columns"), [column_summary(result.prepared.columns)]),
        Section(msg("The number of classes"), [_count_table(result)] if result.found else []),
    ]
    for partition in result.partitions:
        opening: list[Block] = [_overview(partition), totals(partition.inertia)]
        blocks.append(Section(_heading(result, partition), opening))
    blocks += [Section(msg("Comparison"), _comparison(result)), _conclusion(result)]
    return Document(joined([_title(result), _rows(result)], " · "), blocks)


def compose(result: Partitioning, show_rows: bool = False) -> Document:
    plane = Plane.of(result.prepared.X, result.prepared.inputs, result.plotted, result.options.seed)
    blocks: list[Block] = [
        _conclusion(result),
        notices_section(result.notices),
        _data(result),
        Section(msg("The number of classes"), _finding(result)),
        Section(msg("Comparison"), _comparison(result, explained=True)),
    ]
    for partition in result.partitions:
        sections = _account(result, partition, plane, show_rows)
        blocks += [Section(_heading(result, partition), sections)] if result.comparisons else sections
    blocks.append(repeating_section(result.table, result.command, result.options.seed))
    subtitle = joined([part for part in (result.table.source, _rows(result)) if part], " · ")
    return Document(_title(result), blocks, subtitle)


def _title(result: Partitioning) -> Text:
    if result.found is None and result.comparisons:
        return msg("{count} partitions compared", count=len(result.partitions))
    return _heading(result, result.partitions[0])


def _heading(result: Partitioning, partition: Partition) -> Text:
    if partition.by is None:
        return _FOUND_BY[result.options.method]
    return msg('Classes of "{column}"', column=partition.by)


def _name(result: Partitioning, partition: Partition) -> Text:
    return _METHODS[result.options.method] if partition.by is None else partition.by


def _rows(result: Partitioning) -> Text:
    rows = plural("{n} row", "{n} rows", result.inertia.n)
    if dropped := len(result.table) - result.inertia.n:
        return joined([rows, plural("{n} row left out", "{n} rows left out", dropped)], ", ")
    return rows


def _conclusion(result: Partitioning) -> Paragraph:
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


def _data(result: Partitioning) -> Section:
    text = msg(
        "Distances between rows are Euclidean, on {columns}, prepared as follows.",
        columns=plural("{n} column", "{n} columns", len(result.prepared.inputs.sources)),
    )
    return Section(msg("The data"), [Paragraph(text), column_table(result.prepared.columns)])


def _finding(result: Partitioning) -> list[Block]:
    if result.found is None:
        return []
    blocks = [_method(result), _count_table(result), *_count_charts(result), _GUIDE]
    if result.found.hierarchy is not None:
        numbers = result.prepared.inputs.row_numbers
        blocks.append(dendrogram(result.found.hierarchy, result.partitions[0], numbers))
    return blocks


def _method(result: Partitioning) -> Paragraph:
    if result.options.method == "ward":
        return Paragraph(
            msg(
                "Ward's method starts with each row on its own, then merges again and again the two groups "
                "whose union adds least to the inertia within classes. Classes are numbered from the largest."
            )
        )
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


def _count_table(result: Partitioning) -> Grid:
    """The best value of each index is marked."""
    partitions = list(result.candidates.values())
    rows = [
        [Number(len(partition.classes)), *_cells(partition), Number(int(partition.inertia.counts.min()))]
        for partition in partitions
    ]
    marked = {(list(result.candidates).index(result.suggested or 0), 0)}
    for column, score in ((2, "silhouette"), (3, "calinski_harabasz")):
        values = _values(partitions, score)
        marked |= set() if np.isnan(values).all() else {(int(np.nanargmax(values)), column)}
    header = [msg("Classes"), *_TITLES, msg("Smallest class")]
    return Grid(header, rows, marked=frozenset(marked if len(rows) > 1 else ()))


def _count_charts(result: Partitioning) -> list[Block]:
    counts, partitions = list(result.candidates), list(result.candidates.values())
    charts = [
        Chart(
            title,
            Axis(msg("Classes"), whole=True),
            Axis(percent=score == "explained"),
            [Rule(x=result.suggested), Line(counts, _values(partitions, score), markers=True)],
        )
        for score, (title, _) in _SCORES.items()
    ]
    panels = Panels(
        charts, msg("The dashed line is the number suggested."), msg("Scores by number of classes")
    )
    return [panels] if len(counts) > 1 else []


def _comparison(result: Partitioning, explained: bool = False) -> list[Block]:
    if not result.comparisons:
        return []
    rows = [[_name(result, each), Number(len(each.classes)), *_cells(each)] for each in result.partitions]
    return [
        *([Paragraph(_ON_COMPARING)] if explained else []),
        Grid([msg("Partition"), msg("Classes"), *_TITLES], rows),
        *(_cross_table(result, agreement) for agreement in result.comparisons),
    ]


def _cells(partition: Partition) -> list[Text]:
    scores = partition.scores()
    return [Number(scores[score], spec) for score, (_, spec) in _SCORES.items()]


def _values(partitions: Sequence[Partition], score: str) -> np.ndarray:
    return np.array([partition.scores()[score] for partition in partitions], float)


def _cross_table(result: Partitioning, agreement: Agreement) -> Grid:
    first, second = agreement.first, agreement.second
    down, across = shown_classes(first.inertia), shown_classes(second.inertia)
    counts = agreement.table[np.ix_(down, across)].tolist()
    corner = joined([_name(result, first), _name(result, second)], " \\ ")
    index = msg("Adjusted Rand index: {index}.", index=Number(agreement.adjusted_rand, ".3f"))
    cuts = [caption for each in (first, second) if (caption := classes_caption(each.inertia))]
    return Grid(
        [corner, *(str(second.classes[code]) for code in across)],
        [[str(first.classes[code]), *map(Number, line)] for code, line in zip(down, counts, strict=True)],
        joined([index, *cuts], " "),
    )


def _account(result: Partitioning, partition: Partition, plane: Plane, show_rows: bool) -> list[Block]:
    picture: list[Block] = [
        _overview(partition),
        totals(partition.inertia),
        plane.chart(partition, show_rows),
    ]
    profiles = [_trait_table(partition), _profile_table(partition)]
    if show_rows:
        profiles.append(_typical_rows(partition, result.prepared.X))
    return [
        Section(msg("The classes"), picture),
        Section(msg("What sets each class apart"), profiles),
        Section(msg("Each column by class"), [distributions(partition, len(result.partitions))]),
        Section(msg("The inertia, step by step"), [_PREPARED, *decomposition(partition.inertia)]),
    ]


def _overview(partition: Partition) -> Grid:
    inertia = partition.inertia
    rows: list[list[Text]] = []
    for code in shown_classes(inertia).tolist():
        brief = [_brief(trait) for trait in traits(partition.profiles, code)[:_TRAITS_IN_BRIEF]]
        count, width = int(inertia.counts[code]), float(partition.silhouette.by_class[code])
        figures = [Number(count), Number(count / inertia.n, ".1%"), Number(width, ".3f")]
        rows.append([str(partition.classes[code]), *figures, joined(brief or ["–"], ", ")])
    header: list[Text] = [msg("Class"), msg("Rows"), msg("Share"), msg("Silhouette"), msg("Set apart by")]
    return Grid(header, rows, classes_caption(inertia))


def _trait_table(partition: Partition) -> Block:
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


def _profile_table(partition: Partition) -> Grid:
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


def _typical_rows(partition: Partition, X: Floats) -> Grid:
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
