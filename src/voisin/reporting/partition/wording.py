"""The titles and conclusions of a Partitioning."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from voisin.clustering.partition import Partition
from voisin.document.blocks import Paragraph, joined
from voisin.locale import Text, msg, plural

if TYPE_CHECKING:
    from voisin.workflow.partition_result import Partitioning

_METHODS = {"kmeans": msg("k-means"), "ward": msg("Ward")}
_FOUND_BY = {"kmeans": msg("Classes found by k-means"), "ward": msg("Classes found by Ward's method")}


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
    from voisin.clustering.kmeans import STARTS, sample_size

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
