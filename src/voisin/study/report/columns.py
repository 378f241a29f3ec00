"""Which columns matter, and how, in words, tables and charts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from voisin.document.blocks import Blocks, Bullets, Document, Grid, Paragraph, Section, joined, sentences
from voisin.document.charts import Axis, Bars, Chart, Layer, Line, Panels, Points, Rule, renumbered
from voisin.document.text import capitalised, shorten
from voisin.errors import quoted
from voisin.locale import Number, Text, msg, plural
from voisin.metrics.outcome import Floats, largest
from voisin.recipe.legend import level_text
from voisin.study.inspection.effects import Effect
from voisin.study.inspection.importance import Importance, Loss
from voisin.study.report.conclusion import aligned, interval_text, roughly
from voisin.study.result import Study

# What fits on the first page, under the conclusion: bars, effects, and the levels of each.
_FIRST_BARS, _FIRST_EFFECTS, _FIRST_LEVELS = 8, 3, 6
_BAR_PIXELS, _PANEL_HEIGHT = 20, 115
# The width of a panel by the number of panels, and what the names of levels take from it.
_PANEL_WIDTHS, _NAMES_WIDTH = {1: 375, 2: 255, 3: 165}, 60
# And in the section on the columns.
_MOST_LISTED, _MOST_LEVELS, _MOST_CLASSES, _FEW_POINTS = 20, 10, 4, 12
_LONGEST_NAME = 40

_TITLE = msg("Importance of the columns")
_TOO_FEW = msg("There are too few rows to measure which columns matter.")
_NO_CAUSE = msg("This shows what the model does, and proves no cause.")
_NO_INTERVAL = msg(
    "Where there is no interval, the groups are too few, or the period too short, to give one."
)
_CYCLES = {"hour": msg("hour"), "weekday": msg("weekday (Monday is 1)"), "month": msg("month")}


def what_drives_it(study: Study) -> Blocks:
    """For the first page."""
    importance = study.importance
    if not importance:
        return _TOO_FEW
    leaders, effects = importance.leaders(_FIRST_EFFECTS), study.main_effects
    shown = [effects[loss.columns[0]] for loss in leaders if loss.columns[0] in effects]
    opening = msg("No column stands out: on these rows, what each adds to the score could be luck.")
    if leaders:
        opening = plural(
            "The model relies most on this column:", "The model relies most on these columns:", len(leaders)
        )
    panels = [effect_chart(effect, _FIRST_LEVELS, shown) for effect in shown]
    panels = [
        replace(
            chart, size=(_PANEL_WIDTHS[len(shown)] - _NAMES_WIDTH * bool(chart.y.categories), _PANEL_HEIGHT)
        )
        for chart in panels
    ]
    unsure = msg("Its importance could be luck.")
    findings = [
        sentences(_finding(one.columns, effects.get(one.columns[0])), not one.clear and unsure)
        for one in leaders
    ]
    ranking = _ranking_chart(importance, _FIRST_BARS)
    return [
        opening,
        Bullets(findings),
        ranking,
        _effect_panels(msg("How they change the prediction"), panels),
    ]


def columns_section(study: Study) -> Section:
    if not study.importance:
        return Section(_TITLE, [])
    effects = list(study.main_effects.values())
    first = {loss.columns[0] for loss in study.importance.leaders(_FIRST_EFFECTS)}
    shown = [effect for effect in effects if effect.column not in first]
    charts = [effect_chart(effect, _MOST_LEVELS, shown) for effect in shown]
    method = len(effects) > 0 and msg(
        "To draw an effect, {rows} rows are all given one value of the column, and their predictions are "
        "averaged. Its stand-ins move with it, and the other columns keep their values.",
        rows=effects[0].rows,
    )
    panels = _effect_panels(msg("The effects of other columns"), charts)
    return Section(_TITLE, [_measures(study.importance), panels, method])


def importance_document(importance: Importance) -> Document:
    if not importance:
        return Document(_TITLE, _TOO_FEW)
    return Document(_TITLE, [_ranking_chart(importance, _MOST_LISTED), _measures(importance)])


def effect_document(effect: Effect) -> Document:
    texts, figures = _with_missing(effect)
    header = [*map(str, effect.classes)] if figures.shape[1] > 1 else [capitalised(_measure(effect))]
    rows = [
        [text, *(Number(value, ".1%" if effect.classes else "") for value in line)]
        for text, line in zip(texts, figures.tolist(), strict=True)
    ]
    chart = effect_chart(effect, len(texts), [effect])
    finding = Paragraph(_finding((effect.column, *effect.moved), effect), lead=True)
    return Document(
        chart.title, [finding, chart, Grid([_name(effect.column, effect.by), *header], rows), _NO_CAUSE]
    )


def effect_chart(effect: Effect, most_levels: int, together: Sequence[Effect]) -> Chart:
    """The effects that are shown ``together`` draw the same classes, so that each keeps its colour."""
    figures = _table(effect)
    drawn = largest(np.max([*map(_swings, together)], axis=0), _MOST_CLASSES).tolist()
    names, numbers = renumbered([str(label) for label in effect.classes], drawn)
    groups = [int(numbers[line]) if figures.shape[1] > 1 else None for line in drawn]
    mean = Axis(capitalised(_measure(effect)), percent=bool(effect.classes))
    layers: list[Layer] = []
    if effect.levels and not (effect.source.order and len(effect.places) > most_levels):
        texts, figures = _levels_drawn(effect, most_levels)
        places = np.arange(len(texts))
        layers += [Points(figures[:, line], places, group) for line, group in zip(drawn, groups, strict=True)]
        axes = mean, Axis(categories=texts)
        # Bars start from zero, which would hide the differences between large numbers.
        if len(effect.classes) == 1:
            layers = [Bars(places, figures[:, 0])]
    else:
        few = len(effect.places) <= _FEW_POINTS
        for line, group in zip(drawn, groups, strict=True):
            layers.append(Line(effect.places, figures[:, line], group=group, markers=few))
        # With several classes, its line and label would lie across the curves. The sentence still tells it.
        if effect.if_missing is not None and len(drawn) == 1:
            layers.append(Rule(y=float(np.ravel(effect.if_missing)[0]), label=level_text(None)))
        dated = effect.source.holds_dates and effect.by is None
        axes = Axis(_name(effect.column, effect.by), [*map(str, effect.levels)], dates=dated), mean
    title = msg("Effect of {column}", column=shorten(effect.column, _LONGEST_NAME))
    cut = msg("Of many levels, those with the highest and the lowest predictions are drawn.")
    chart = Chart(
        title, *axes, layers, caption=cut if 0 < len(axes[1].categories) < len(effect.places) else None
    )
    return chart if len(drawn) == 1 else replace(chart, groups=names, legend=effect.target)


def _effect_panels(title: Text, charts: Sequence[Chart]) -> Panels:
    """Probabilities share one scale, so that a small effect looks small."""
    upright = [chart for chart in charts if chart.y.percent]
    heights = [mark["y"] for chart in upright for mark in chart.numbers()]
    top = min(1.0, 1.05 * max(heights, default=0)) or 1.0
    charts = [replace(c, y=replace(c.y, limits=(0, top))) if c in upright else c for c in charts]
    return Panels(charts, _NO_CAUSE, title)


def _levels_drawn(effect: Effect, most: int) -> tuple[list[Text], Floats]:
    """In their own order or else highest first. Of too many, those at the two ends."""
    texts, figures = _with_missing(effect)
    if effect.source.order:
        return texts, figures
    order = np.argsort(-figures[:, np.ptp(figures, axis=0).argmax()], kind="stable").tolist()
    if len(order) > most:
        order = order[: most - most // 2] + order[-(most // 2) :]
    return [texts[level] for level in order], figures[order]


def _with_missing(effect: Effect) -> tuple[list[Text], Floats]:
    if effect.if_missing is None:
        return _texts(effect), _table(effect)
    return [*_texts(effect), level_text(None)], np.vstack([_table(effect), effect.if_missing])


def _swings(effect: Effect) -> Floats:
    """By class, as a share of the largest."""
    return np.asarray(np.ptp(_with_missing(effect)[1], axis=0) / (effect.swing or 1))


def _table(effect: Effect) -> Floats:
    return effect.predictions.reshape(len(effect.places), -1)


def _texts(effect: Effect) -> list[Text]:
    if effect.by is not None:
        return [Number(place) for place in effect.values]
    texts = [effect.source.show(place, effect.levels) for place in effect.places.tolist()]
    # A year has no thousands separator.
    return [Number(t.value, "g") if isinstance(t, Number) and abs(t.value or 0) < 1e4 else t for t in texts]


def _name(column: Text, by: str | None) -> Text:
    return column if by is None else msg("{column}, by {cycle}", column=column, cycle=_CYCLES[by])


def _measure(effect: Effect, label: str | None = None) -> Text:
    if not effect.classes:
        return msg("mean prediction")
    if label is None and len(effect.classes) > 1:
        return msg("share of the vote") if effect.votes else msg("probability")
    label = shorten(str(effect.classes[0]) if label is None else label, _LONGEST_NAME)
    if effect.votes:
        return msg('vote for "{label}"', label=label)
    return msg('probability of "{label}"', label=label)


def _finding(columns: Sequence[str], effect: Effect | None) -> Text:
    """A column, its stand-ins, and the two ends of its effect."""
    name, *others = (shorten(column, _LONGEST_NAME) for column in columns)
    subject = _name(msg('"{name}"', name=name), effect.by if effect else None)
    if others:
        subject = plural(
            "{column} (with {others}, which says nearly the same)",
            "{column} (with {others}, which say nearly the same)",
            len(others),
            column=subject,
            others=quoted(others),
        )
    if effect is None or not effect.swing:
        return joined([subject, "."])
    texts, table = _with_missing(effect)
    line = int(_swings(effect).argmax())
    figures = table[:, line]

    def where(place: int, figure: Number) -> Text:
        if place == len(effect.places):
            return msg("{figure} (when it is missing)", figure=figure)
        if effect.levels:
            return msg('{figure} (for "{value}")', figure=figure, value=texts[place])
        return msg("{figure} (at {value})", figure=figure, value=texts[place])

    ends = [int(figures.argmin()), int(figures.argmax())]
    ends = sorted(ends) if effect.source.has_order else ends
    start, end = map(where, ends, roughly(figures[ends], bool(effect.classes)))
    return msg(
        "{column}: the {measure} ranges from {start} to {end}.",
        column=subject,
        measure=_measure(effect, str(effect.classes[line]) if effect.classes else None),
        start=start,
        end=end,
    )


def _loss_title(importance: Importance) -> Text:
    if importance.score.higher_is_better:
        return msg("Fall in {score}", score=importance.score.title)
    return msg("Rise in {score}", score=importance.score.title)


def _ranking_chart(importance: Importance, most: int) -> Chart:
    losses = importance.ranking()[:most]
    low, high = np.array([loss.interval or (np.nan, np.nan) for loss in losses]).T
    names = [name + f" +{len(others)}" * bool(others) for name, *others in (loss.columns for loss in losses)]
    grouped = next((len(loss.columns) - 1 for loss in losses if len(loss.columns) > 1), 0)
    plus = msg(
        '"+{count}" counts stand-ins: columns that say nearly the same, and were shuffled too.', count=grouped
    )
    caption = msg("What the model loses when a column is shuffled, with its 95% interval.")
    return Chart(
        msg("The columns that matter most"),
        Axis(_loss_title(importance), percent=importance.score.spec.endswith("%")),
        Axis(categories=names),
        [Bars(np.arange(len(losses)), [loss.value for loss in losses], low, high)],
        caption=sentences(caption, bool(np.isnan(low).any()) and _NO_INTERVAL, grouped > 0 and plus),
        size=(375, _BAR_PIXELS * len(losses)),
    )


def _measures(importance: Importance) -> Blocks:
    singles, caption = importance.singles[:_MOST_LISTED], None
    if len(singles) < len(importance):
        caption = msg("The {shown} most important of {all} columns", shown=len(singles), all=len(importance))
    groups = importance.groups[:_MOST_LISTED]
    together = msg(
        "These columns stand in for one another: each is closely tied to the first of its line. "
        "Shuffled alone, one may seem useless, since the model can read the others. Here they are "
        "shuffled together."
    )
    grouped: Blocks = len(groups) > 0 and [together, _losses(importance, msg("Columns"), groups)]
    return [_method(importance), _losses(importance, msg("Column"), singles, caption), grouped]


def _losses(
    importance: Importance, heading: Text, losses: Sequence[Loss], caption: Text | None = None
) -> Grid:
    figures = aligned(importance.score, np.array([loss.value for loss in losses]))
    rows: list[list[Text]] = [
        [", ".join(loss.columns), figure, interval_text(figure, loss.interval) if loss.interval else ""]
        for loss, figure in zip(losses, figures, strict=True)
    ]
    return Grid([heading, _loss_title(importance), msg("95% interval")], rows, caption)


def _method(importance: Importance) -> Text:
    rows = plural("the only test row", "the {n} test rows", importance.held_out)
    if importance.refitted_rows:
        rows = msg("{count} training rows set aside for this", count=importance.held_out)
    if importance.rows < importance.held_out:
        rows = msg("a sample of {count} of {rows}", count=importance.rows, rows=rows)
    refitted = msg(
        "For lack of test rows, the model measured here has the chosen settings, but learned from "
        "{count} other rows.",
        count=importance.refitted_rows,
    )
    skipped = msg(
        "Of {all} columns, only the {count} most correlated with the target were measured.",
        all=len(importance) + importance.skipped,
        count=len(importance),
    )
    return sentences(
        plural(
            "Each column in turn is shuffled once among {rows}, and the model is scored again.",
            "Each column in turn is shuffled {n} times among {rows}, and the model is scored again.",
            importance.shuffles,
            rows=rows,
        ),
        msg("The more it loses, the more it relies on that column. If the interval holds 0, it may be luck."),
        None in importance.intervals.values() and _NO_INTERVAL,
        importance.refitted_rows > 0 and refitted,
        importance.skipped > 0 and skipped,
    )
