"""What reports call the parameters that several families share, and the values of parameters."""

from __future__ import annotations

from voisin.locale import Message, Text, msg

# A learner's own ``labels`` come first. Any other parameter is shown as it is typed.
PARAMETER_NAMES: dict[str, Message] = {
    "bootstrap": msg("rows drawn with replacement"),
    "ccp_alpha": msg("pruning (alpha)"),
    "class_weight": msg("class weights"),
    "early_stopping": msg("early stopping"),
    "hidden_layer_sizes": msg("hidden neurons"),
    "kernel": msg("kernel"),
    "l2_regularization": msg("L2 penalty"),
    "max_features": msg("columns tried at a node"),
    "max_iter": msg("most iterations"),
    "max_samples": msg("rows drawn for a tree"),
    "min_impurity_decrease": msg("least gain of a split"),
    "tol": msg("tolerance"),
    "voting": msg("vote of the trees"),
}

# Those that read badly in a sentence, or need translating. Any other is shown as it is typed.
VALUE_NAMES: dict[str, Text] = {
    "uniform": msg("uniform"),
    "distance": "1/d",
    "inverse_square": "1/d²",
    "euclidean": msg("Euclidean"),
    "manhattan": "Manhattan",
    "cosine": msg("cosine"),
    "range": "0–1",
    "standard": msg("standard"),
    "rank": msg("rank"),
    "none": msg("none"),
    "gini": "Gini",
    "entropy": msg("entropy"),
    "mean": msg("mean"),
    "median": msg("median"),
    "neighbors": msg("from neighbours"),
    "balanced": msg("balanced"),
    "hard": msg("by majority"),
    "soft": msg("by mean probability"),
    "sqrt": msg("square root of their number"),
    "descent": msg("gradient descent"),
    "share": msg("shared votes"),
    "all": msg("full votes"),
    "nearest": msg("nearest class"),
    "positive": msg("positive class"),
    "linear": msg("linear"),
}
