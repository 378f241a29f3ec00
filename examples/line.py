"""Three points on a line through the origin: a guessed slope, the best one, and a few steps of descent."""

import voisin as vs

print(vs.LinearRegression(fit_intercept=False).compare_line([1, 2, 4], [2, 4, 8], slope=1.5))

by_hand = {"initial": 1, "fit_intercept": False, "scale": False}
print(vs.GradientDescentRegressor(learning_rate=0.01, max_iter=5, **by_hand).fit([[4]], [8]).trace_)
