"""The scores of a file of predictions."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from voisin.document.blocks import Block, Document, Facts, Paragraph, Section
from voisin.document.display import Displayed
from voisin.document.sections import notices_section
from voisin.document.text import capitalised
from voisin.locale import Language, Number, msg, plural
from voisin.metrics.confusion import Confusion
from voisin.metrics.intervals import Estimate
from voisin.metrics.outcome import Outcome
from voisin.metrics.probability_report import probability_sections
from voisin.metrics.report import PROBABILITIES
from voisin.metrics.scores import Errors
from voisin.notices import Notice
from voisin.table.column import Label


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Displayed):
    """Every score is also an attribute: ``accuracy``, ``roc_auc``, ``rmse`` and so on."""

    n: int
    # None when the file ranks the rows and predicts no class.
    result: Confusion | Errors | None
    positive: Label | None
    probability_scores: dict[str, float | None]
    # The score that the user asked for.
    headline: Estimate | None
    notices: list[Notice]
    # The probabilities, for the report's curves.
    _outcome: Outcome | None = None
    # The one that made classes of them, if any did.
    _threshold: float | None = None

    def __getattr__(self, name: str) -> Any:
        fields = vars(self)
        if name in fields.get("probability_scores", ()):
            return fields["probability_scores"][name]
        if name.startswith("_") or not hasattr(fields.get("result"), name):
            raise AttributeError(f"This evaluation has no {name!r}.")
        return getattr(fields["result"], name)

    def to_dict(self, lang: Language | None = None) -> dict[str, Any]:
        return {
            "task": "regression" if isinstance(self.result, Errors) else "classification",
            "n": self.n,
            "positive": self.positive,
            **(self.result.to_dict() if self.result else {}),
            **self.probability_scores,
            "headline": self.headline.to_dict() if self.headline else None,
            "notices": [notice.to_dict(lang) for notice in self.notices],
        }

    def document(self) -> Document:
        blocks = [*(self.result.document().blocks if self.result else [self._ranked()])]
        if self.probability_scores:
            scores = [(PROBABILITIES[name], value) for name, value in self.probability_scores.items()]
            blocks.append(
                Facts([(capitalised(known.title), Number(value, known.spec)) for known, value in scores])
            )
        return Document(msg("Scores of the predictions"), [*blocks, *self._conclusion()])

    def full_document(self, **options: Any) -> Document:
        blocks: list[Block] = [*self._conclusion(), notices_section(self.notices)]
        if self.result:
            own = self.result.full_document(**options)
            blocks.append(Section(own.title, own.blocks))
        else:
            blocks.append(self._ranked())
        if (outcome := self._outcome) is not None and outcome.proba is not None:
            matrix = self.result if isinstance(self.result, Confusion) else None
            title, scores = msg("Predicted probabilities"), self.probability_scores
            blocks += probability_sections(
                title, scores, outcome, str(self.positive), matrix, self._threshold
            )
        return Document(msg("Scores of the predictions"), blocks, plural("{n} row", "{n} rows", self.n))

    def _ranked(self) -> Facts:
        positive = [] if self.positive is None else [(msg("Positive class"), str(self.positive))]
        return Facts([(msg("Rows"), Number(self.n)), *positive])

    def _conclusion(self) -> list[Block]:
        return [Paragraph(capitalised(self.headline.text), lead=True)] if self.headline else []
