"""Confusions and errors as Documents."""

from __future__ import annotations

from typing import TYPE_CHECKING

from voisin.document.blocks import Block, Document, Facts, Grid, joined
from voisin.locale import Number, Text, msg

if TYPE_CHECKING:
    from voisin.metrics.confusion import Confusion
    from voisin.metrics.regression import Errors

BY_CLASS_TITLES = {
    "sensitivity": msg("Sensitivity (recall)"),
    "specificity": msg("Specificity"),
    "pos_pred_value": msg("Positive predictive value (precision)"),
    "neg_pred_value": msg("Negative predictive value"),
    "f1": msg("F1"),
    "prevalence": msg("Prevalence"),
    "detection_rate": msg("Detection rate"),
    "detection_prevalence": msg("Detection prevalence"),
    "balanced_accuracy": msg("Balanced accuracy"),
}


def confusion_document(matrix: Confusion) -> Document:
    names = [str(label) for label in matrix.labels]
    counts = Grid(
        [msg("Predicted \\ true"), *names],
        [[name, *map(Number, row)] for name, row in zip(names, matrix.counts.tolist(), strict=True)],
    )
    overall: list[tuple[Text, Text]] = [
        (msg("Accuracy"), Number(matrix.accuracy, ".4f")),
        (msg("95% interval"), joined([Number(end, ".4f") for end in matrix.accuracy_interval], " – ")),
        (msg("No-information rate"), Number(matrix.no_information_rate, ".4f")),
        (msg("p-value (accuracy > no-information rate)"), Number(matrix.accuracy_p, ".3g")),
        (msg("Kappa"), Number(matrix.kappa, ".4f")),
        (msg("McNemar's p-value"), Number(matrix.mcnemar_p, ".3g")),
    ]
    by_class: Block
    if matrix.positive is None:
        rows = [
            [str(label), *(Number(row[name], ".4f") for name in BY_CLASS_TITLES)]
            for label, row in matrix.by_class.items()
        ]
        by_class = Grid([msg("Class"), *BY_CLASS_TITLES.values()], rows)  # type: ignore[arg-type]
    else:
        row = matrix.by_class[matrix.positive]
        pairs = [(title, Number(row[name], ".4f")) for name, title in BY_CLASS_TITLES.items()]
        by_class = Facts([(msg("Positive class"), str(matrix.positive)), *pairs])
    return Document(msg("Confusion matrix"), [counts, Facts(overall), by_class])


def errors_document(errors: Errors) -> Document:
    pairs = [
        (msg("Rows"), Number(errors.n)),
        (msg("RMSE"), Number(errors.rmse)),
        (msg("MSE"), Number(errors.mse)),
        (msg("MAE"), Number(errors.mae)),
        (msg("R²"), Number(errors.r2, ".4f")),
    ]
    return Document(msg("Prediction errors"), [Facts(pairs)])
