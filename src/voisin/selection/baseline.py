"""The prediction that looks at no column: the commonest class, or the mean."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from voisin.learner import Predictions, Split


def trivial_predictions(y: NDArray[Any], split: Split, n_classes: int) -> Predictions:
    # Leaving each row out of so simple a model would rank every row of a class below all the others.
    train, shape = y[split.train], (1, len(split.validation))
    if not n_classes:
        return Predictions(np.full(shape, train.mean()))
    shares = np.bincount(train, minlength=n_classes) / len(train)
    return Predictions(np.full(shape, shares.argmax()), np.broadcast_to(shares, (*shape, n_classes)))
