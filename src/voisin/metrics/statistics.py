"""What each statistic is called, and what it means in one line."""

from __future__ import annotations

from typing import NamedTuple

from voisin.locale import Message, msg


class Statistic(NamedTuple):
    title: Message
    meaning: Message
    spec: str = ".4f"


OVERALL = {
    "accuracy": Statistic(msg("Accuracy"), msg("The share of rows predicted rightly.")),
    "accuracy_interval": Statistic(
        msg("95% interval"),
        msg("The range of true accuracies that fit this result, for independent rows or groups."),
    ),
    "no_information_rate": Statistic(
        msg("No-information rate"),
        msg("The accuracy of always predicting the commonest class of these rows."),
    ),
    "accuracy_p": Statistic(
        msg("p-value against that rate"),
        msg("The chance of so high an accuracy from a model no better than that. Small is good."),
    ),
    "kappa": Statistic(msg("Kappa"), msg("Agreement beyond chance: 0 for guessing, 1 for no mistake.")),
    "mcnemar_p": Statistic(
        msg("McNemar's p-value"), msg("Small when mistakes go one way more often than the other.")
    ),
}
BY_CLASS = {
    "sensitivity": Statistic(
        msg("Sensitivity (recall)"), msg("Of the rows that are positive, the share predicted positive.")
    ),
    "specificity": Statistic(
        msg("Specificity"), msg("Of the rows that are negative, the share predicted negative.")
    ),
    "pos_pred_value": Statistic(
        msg("Precision (PPV)"),
        msg("Positive predictive value: of the rows predicted positive, the share that are."),
    ),
    "neg_pred_value": Statistic(
        msg("NPV"), msg("Negative predictive value: of the rows predicted negative, the share that are.")
    ),
    "f1": Statistic(msg("F1"), msg("The harmonic mean of precision and recall.")),
    "prevalence": Statistic(msg("Prevalence"), msg("The share of all rows that are positive.")),
    "detection_rate": Statistic(
        msg("Detection rate"), msg("The share of all rows that are positive and predicted so.")
    ),
    "detection_prevalence": Statistic(
        msg("Detection prevalence"), msg("The share of all rows that are predicted positive.")
    ),
    "balanced_accuracy": Statistic(msg("Balanced accuracy"), msg("The mean of sensitivity and specificity.")),
}
ERRORS = {
    "rmse": Statistic(
        msg("RMSE"), msg("Root mean squared error, in the target's units. Large errors weigh most."), ""
    ),
    "mse": Statistic(msg("MSE"), msg("Mean squared error: the square of the RMSE."), ""),
    "mae": Statistic(msg("MAE"), msg("Mean absolute error: how far off a prediction is, on average."), ""),
    "r2": Statistic(
        msg("R²"), msg("The share of the variance explained: 1 is perfect, 0 is no better than the mean.")
    ),
}
PROBABILITIES = {
    "roc_auc": Statistic(
        msg("ROC AUC"),
        msg("The chance that a positive row is ranked above a negative one. Guessing gives 0.5."),
    ),
    "average_precision": Statistic(
        msg("Average precision"), msg("The precision, averaged over recall. Guessing gives the prevalence.")
    ),
    "log_loss": Statistic(msg("Log loss"), msg("Punishes confident mistakes heavily. Lower is better.")),
    "brier": Statistic(
        msg("Brier score"), msg("The mean squared error of the probabilities. Lower is better.")
    ),
}
