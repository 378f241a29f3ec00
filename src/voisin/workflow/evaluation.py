"""The scores of a file of predictions."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from voisin.document.blocks import Block, Document, Facts, Paragraph
from voisin.document.display import Displayed
from voisin.locale import Language, Number, msg
from voisin.metrics.confusion import Confusion
from voisin.metrics.estimate import Estimate
from voisin.metrics.regression import Errors
from voisin.metrics.statistics import PROBABILITIES
from voisin.notices import Notice
from voisin.table.columns import Label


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

    def __getattr__(self, name: str) -> Any:
        fields = vars(self)
        if name in fields.get("probability_scores", ()):
            return fields["probability_scores"][name]
        if name.startswith("_") or not hasattr(fields.get("result"), name):
            raise AttributeError(f"This evaluation has no {name!r}.")
        return getattr(fields["result"], name)

    def to_dict(self, lang: Language = "en") -> dict[str, Any]:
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
        blocks: list[Block] = [
            Facts([(msg("Rows"), Number(self.n)), (msg("Positive class"), str(self.positive))])
        ]
        if self.result:
            blocks = list(self.result.document().blocks)
        if self.probability_scores:
            scores = [(PROBABILITIES[name], value) for name, value in self.probability_scores.items()]
            blocks.append(Facts([(known.title, Number(value, known.spec)) for known, value in scores]))
        if self.headline:
            score, interval = self.headline.score, self.headline.interval
            text = msg("{name}: {value}", name=score.title, value=score.show(self.headline.value))
            if interval:
                low, high = map(score.show, interval)
                text = msg("{score} (95% interval: {low} to {high})", score=text, low=low, high=high)
            blocks.append(Paragraph(text, lead=True))
        return Document(msg("Scores of the predictions"), blocks)
