"""Five customers and a sixth to classify: small enough to check by hand, and with a tie at K = 3."""

import voisin as vs

customers = [[20, 20], [25, 25], [40, 60], [50, 50], [30, 40]]
classes = [0, 0, 1, 1, 0]
newcomer = [[35, 35]]

for k, ties in [(1, "share"), (3, "share"), (3, "all"), (5, "share")]:
    knn = vs.KNeighborsClassifier(k, ties=ties).fit(customers, classes)
    share = knn.predict_proba(newcomer)[0, 1]
    print(f"K = {k}, ties={ties}: class {knn.predict(newcomer)[0]}; class 1 has {share:.3f} of the vote")

print(vs.explain(vs.KNeighborsClassifier(3).fit(customers, classes), newcomer))
