"""Three ways to divide 178 Italian wines: by a guess, by their cultivar, and by their chemistry alone.

    python examples/wine.py [FOLDER]

writes wine.html and, in French, wine.pdf. The table is UCI's Wine (Forina and others), from scikit-learn.
"""

import sys
from pathlib import Path

import numpy as np
from sklearn.datasets import load_wine

import voisin as vs

folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
wine = load_wine()

# The guess cuts the rows at 50 and 100. vs.inertia takes the numbers as they are, so standardise them first.
guess = np.repeat(["A", "B", "C"], [50, 50, 78])
standard = (wine.data - wine.data.mean(axis=0)) / wine.data.std(axis=0, ddof=1)
print(vs.inertia(standard, guess), end="\n\n")

# vs.partition prepares a table itself. Ward's method sees neither the cultivar nor the guess.
table = dict(zip(wine.feature_names, wine.data.T, strict=True))
table |= {"cultivar": wine.target_names[wine.target], "guess": guess}
result = vs.partition(table, by=["cultivar", "guess"], clusters=range(2, 11), method="ward")
print(result)

vs.report(result, folder / "wine.html")
vs.report(result, folder / "wine.pdf", lang="fr")
