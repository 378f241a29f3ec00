"""The scores of a file of predictions."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from voisin.document.blocks import Blocks, Document, Facts, Paragraph, Section
from voisin.document.display import Displayed
from voisin.document.sections import notices_section
from voisin.document.text import capitalised
from voisin.locale import Language, msg, plural
from voisin.metrics.confusion import Confusion
from voisin.metrics.intervals import Estimate
from voisin.metrics.outcome import Outcome
from voisin.metrics.probability_report import probability_sections
from voisin.metrics.report import facts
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
    # The score that the user asked for, and the same or, if large errors deny it an interval, another score.
    headline: Estimate | None
    lead: Estimate | None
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
            "lead": self.lead.to_dict() if self.lead else None,
            "notices": [notice.to_dict(lang) for notice in self.notices],
        }

    def document(self) -> Document:
        own = self.result.document().blocks if self.result else self._ranked()
        scores = Facts(facts(self.probability_scores)) if self.probability_scores else None
        return Document(msg("Scores of the predictions"), [own, scores, self._conclusion()])

    def full_document(self, **options: Any) -> Document:
        own = self.result and self.result.full_document(**options)
        matrix = self.result if isinstance(self.result, Confusion) else None
        title, scores, label = msg("Predicted probabilities"), self.probability_scores, str(self.positive)
        blocks = [self._conclusion(), notices_section(self.notices)]
        blocks.append(Section(own.title, own.blocks) if own else self._ranked())
        if self._outcome is not None:
            blocks += probability_sections(title, scores, self._outcome, label, matrix, self._threshold)
        return Document(msg("Scores of the predictions"), blocks, plural("{n} row", "{n} rows", self.n))

    def _ranked(self) -> Facts:
        positive = self.positive is not None and (msg("Positive class"), str(self.positive))
        return Facts([(msg("Rows"), self.n), positive])

    def _conclusion(self) -> Blocks:
        if self.headline is None or self.lead is None:
            return None
        texts = [self.headline.text] if self.lead is self.headline else [self.headline.text, self.lead.text]
        if self.headline.unbounded:
            texts[0] = msg(
                "{score}, with no interval: {reason}.", score=texts[0], reason=self.headline.unbounded
            )
        return [Paragraph(capitalised(text), lead=True) for text in texts]
