"""The tree estimators, as scikit-learn's ``plot_tree`` and ``export_text`` need to find them.

Those functions test the class of a tree, and then only read ``tree_``. Importing ``sklearn.tree`` takes as
long as a small study, so this module stands apart, and a study never loads it.
"""

from sklearn import tree

from voisin.learners.trees.tree import DecisionTreeClassifier, DecisionTreeRegressor

__all__ = ["DecisionTreeClassifier", "DecisionTreeRegressor"]

tree.DecisionTreeClassifier.register(DecisionTreeClassifier)
tree.DecisionTreeRegressor.register(DecisionTreeRegressor)
