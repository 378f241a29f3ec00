"""A logistic regression's coefficients as odds ratios."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from voisin.document.blocks import Block, Document, Grid, Paragraph, joined
from voisin.document.charts import Chart
from voisin.document.display import Displayed
from voisin.learners.decision import threshold_rule
from voisin.learners.linear.equation import (
    INTERCEPT,
    Equation,
    effects_chart,
    reading_notes,
    strongest,
    term_name,
)
from voisin.learners.linear.kernels.least_squares import Floats, Solution
from voisin.learners.linear.summary import MOST_TERMS, bounds, p_value, partial, unit_errors
from voisin.locale import Number, Text, msg
from voisin.notices import Notice
from voisin.recipe.legend import Legend
from voisin.table.column import Label

if TYPE_CHECKING:
    from voisin.learners.linear.logistic import LogisticRegression

_LEAST_TERMS_BY_CLASS = 3


def odds_equation(learner: LogisticRegression, legend: Legend, first: int, second: int) -> Equation:
    """The log-odds of one class against another, both positions in ``classes_``."""
    coef, constant = learner.coef_, learner.intercept_
    if len(coef) == 1:
        coef, constant = np.vstack([0 * coef, coef]), np.append(0.0, constant)
    return Equation(legend, coef[first] - coef[second], constant[first] - constant[second])


def class_labels(learner: LogisticRegression, legend: Legend) -> list[Label]:
    """In a study, the learner's classes are positions in the legend's, of which it may not have met all."""
    numbers = learner.classes_.tolist()
    same = len(numbers) == len(legend.classes)
    return list(legend.classes) if same else [legend.classes[number] for number in numbers]


def first_class(learner: LogisticRegression, legend: Legend) -> int:
    """The class that odds are measured against: the negative one, or the first."""
    return int(len(learner.classes_) == len(legend.classes) == 2 and legend.positive == 0)


@dataclass(frozen=True, eq=False, repr=False)
class OddsRatios(Displayed):
    """The odds of each of ``classes`` against ``reference``. Arrays are (classes, terms), intercept first."""

    classes: list[Label]
    reference: Label
    equations: list[Equation]
    # NaN for a collinear column.
    estimates: Floats
    # Wald's, as in R's glm. NaN unless there are two classes and no penalty.
    std_errors: Floats
    # (classes, columns): the change in log-odds for one standard deviation of each column.
    effects: Floats
    level: float
    penalised: bool
    notices: list[Notice]

    @classmethod
    def of(cls, learner: LogisticRegression, legend: Legend, level: float) -> OddsRatios:
        labels, reference = class_labels(learner, legend), first_class(learner, legend)
        others = [position for position in range(len(labels)) if position != reference]
        equations = [odds_equation(learner, legend, position, reference) for position in others]
        estimates = np.array([[equation.intercept, *equation.slopes] for equation in equations])
        estimates[:, 1 + learner.collinear_] = np.nan
        errors = np.full(estimates.shape, np.nan)
        if (information := learner._information) is not None:
            solution = Solution.of(information, learner.fit_intercept)
            errors[0] = unit_errors(information, solution, learner.fit_intercept, equations[0])
            errors[0, 1 + learner.separating_] = np.nan
        effects = np.array([equation.coef * learner._deviations for equation in equations])
        named, penalised = [labels[position] for position in others], bool(np.isfinite(learner.C))
        notices = learner.notices(legend)
        return cls(named, labels[reference], equations, estimates, errors, effects, level, penalised, notices)

    @property
    def terms(self) -> list[str]:
        return [str(INTERCEPT), *(feature.name for feature in self.equations[0].legend.features)]

    @property
    def odds_ratios(self) -> Floats:
        with np.errstate(over="ignore"):
            return np.exp(self.estimates)

    @property
    def p_values(self) -> Floats:
        return 2 * special.ndtr(-abs(self.estimates) / np.where(self.std_errors > 0, self.std_errors, np.nan))

    @property
    def intervals(self) -> Floats:
        """(classes, terms, 2): of the odds ratios, at ``level``."""
        margins = self.std_errors * special.ndtri((1 + self.level) / 2)
        with np.errstate(over="ignore"):
            return np.exp(np.stack([self.estimates - margins, self.estimates + margins], axis=-1))

    def document(self) -> Document:
        legend, blocks = self.equations[0].legend, list[Block]()
        if len(self.classes) == 1:
            meaning = msg(
                'p is the probability of "{label}", and p / (1 − p) its odds.', label=str(self.classes[0])
            )
            blocks += [Paragraph(meaning), self.equations[0].formula("ln(p / (1 − p))", self.effects[0])]
        else:
            meaning = msg(
                'Each class has an equation for the logarithm of its odds against "{label}".',
                label=str(self.reference),
            )
            blocks.append(Paragraph(meaning))
        blocks += [*threshold_rule(legend), *reading_notes(legend), self._table()]
        if self.penalised:
            shrunk = msg(
                "The penalty draws odds ratios towards 1, so they have no confidence intervals. "
                "C=inf removes it."
            )
            blocks.append(Paragraph(shrunk))
        blocks += [Paragraph(notice.message) for notice in self.notices]
        return Document(msg("Logistic regression"), blocks)

    def full_document(self, **options: Any) -> Document:
        short = self.document()
        return Document(short.title, [*short.blocks, self._chart()])

    def _table(self) -> Grid:
        features = self.equations[0].legend.features
        names, several = [INTERCEPT, *map(term_name, features)], len(self.classes) > 1
        tested = not np.isnan(self.std_errors).all()
        used = np.flatnonzero(self.effects.any(axis=0))
        most = max(_LEAST_TERMS_BY_CLASS, MOST_TERMS // len(self.classes))
        ratios, intervals, p = self.odds_ratios, self.intervals, self.p_values
        rows: list[list[Text]] = []
        for k, label in enumerate(self.classes[:MOST_TERMS]):
            terms = 1 + used[strongest(abs(self.effects[k, used]), most)]
            # A table cut short for several classes has no room for their intercepts.
            has_intercept = self.estimates[k, 0] != 0 or self.std_errors[k, 0] > 0
            for i in (0, *terms) if has_intercept and not (several and most < len(used)) else terms:
                row: list[Text] = [names[i], Number(self.estimates[k, i]), Number(ratios[k, i], ",.6g")]
                test = [*(Number(end, ",.6g") for end in intervals[k, i]), p_value(p[k, i])] if tested else []
                rows.append([str(label), *row] if several else row + test)
        header: list[Text] = [msg("Term"), msg("Coefficient"), msg("Odds ratio")]
        header = [msg("Class"), *header] if several else header + [*bounds(self.level), "p"] * tested
        caption: list[Text] = [
            msg("One more unit of a term multiplies the odds by its odds ratio, the others being equal.")
        ]
        if most < len(used):
            caption.append(partial(most, len(used)))
        if len(self.classes) > MOST_TERMS:
            caption.append(msg("Only the first {count} classes are shown.", count=MOST_TERMS))
        return Grid(header, rows, joined(caption, " "))

    def _chart(self) -> Chart:
        if len(self.classes) == 1:
            sizes, axis = (
                self.effects[0],
                msg('Change in the log-odds of "{label}"', label=str(self.classes[0])),
            )
        else:
            sizes = np.vstack([self.effects, 0 * self.effects[0]]).std(axis=0)
            axis = msg("Spread between classes of the change in log-odds")
        return effects_chart(self.equations[0].legend, sizes, axis)
