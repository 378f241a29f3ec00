"""The design of a study: which rows test, and how the others validate."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from voisin.learner import Rows, Split
from voisin.locale import Language, Message, render
from voisin.notices import Notice
from voisin.selection.splits import Kind


@dataclass(frozen=True, eq=False)
class Design:
    # Positions among the usable rows. The final model is fitted on ``train``.
    train: Rows
    test: Rows
    # Positions within ``train``.
    splits: list[Split]
    kind: Kind
    repeats: int
    description: Message
    notices: tuple[Notice, ...] = ()
    # Whether the predictions of all the splits are scored together.
    pooled: bool = False

    @property
    def fewest_training_rows(self) -> int:
        return min(split.n_train for split in self.splits)

    @property
    def validation_rows(self) -> int:
        """In one split, on average."""
        if self.kind == "leave-one-out" and self.splits[0].leave_out:
            return 1
        return round(sum(len(split.validation) for split in self.splits) / len(self.splits))

    def to_dict(self, lang: Language = "en") -> dict[str, Any]:
        return {
            "kind": self.kind,
            "description": render(self.description, lang),
            "train_rows": len(self.train),
            "test_rows": len(self.test),
            "splits": len(self.train) if self.splits[0].leave_out else len(self.splits),
            "repeats": self.repeats,
            "validation_rows": self.validation_rows,
        }
