"""178 Italian wines: their principal components, and three ways to divide them.

    python examples/wine.py [FOLDER]

writes wine.html and, in French, wine.pdf.
"""

import sys
from pathlib import Path

import voisin as vs

folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
look = vs.describe(Path(__file__).with_name("wine.csv"), "cultivar", task="classification")
print(look.pca, end="\n\n")

# The guess cuts the rows at 50 and 100. Ward's method sees neither the cultivar nor the guess.
table = look.head(look.n_rows) | {"guess": ["A"] * 50 + ["B"] * 50 + ["C"] * 78}
result = vs.partition(table, by=["cultivar", "guess"], clusters=range(2, 11), method="ward")
print(result)

vs.report(result, folder / "wine.html")
vs.report(result, folder / "wine.pdf", lang="fr")
