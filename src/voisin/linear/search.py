"""Lowers a LogLoss step by step. Each step is shortened until the cost falls enough."""

from __future__ import annotations

import numpy as np

from voisin.linear.lasso import Lasso
from voisin.linear.log_loss import LogLoss
from voisin.linear.newton import Newton
from voisin.linear.reduction import Floats

_ROUNDING = 8 * float(np.finfo(np.float64).eps)
# Armijo's rule: the cost must fall by this share of what its slope promises.
_ENOUGH = 1e-4
_MOST_TRIALS = 50


def minimise(loss: LogLoss, intercept: bool, tol: float, max_iter: int) -> tuple[Floats, int, bool]:
    """The point reached, the steps taken, and whether the last promised to gain tol² / 2 or less."""
    # Starting from the shares of the classes spares several steps when one is rare.
    point, shares = np.zeros((loss.equations, len(loss.ridge))), loss.class_shares
    odds = np.log(shares) * intercept
    point[:, 0] = odds[1] - odds[0] if len(odds) == 2 else odds - odds.mean()
    method = Lasso(loss) if loss.lasso.any() else Newton(loss, (shares * (1 - shares))[-len(point) :])
    cost, gradient = loss.at(point)
    for steps in range(1, max_iter + 1):
        move, rate = method.step(point, gradient)
        slight = rate <= tol * tol
        for _ in range(_MOST_TRIALS):
            new_cost, gradient = loss.at(point + move)
            if new_cost - cost <= _ROUNDING - _ENOUGH * rate:
                break
            # To the bottom of the parabola through the two costs, within reason.
            share = max(0.1, rate / (2 * (new_cost - cost + rate)))
            move, rate = share * move, share * rate
        else:
            return point, steps, slight
        point, cost = point + move, new_cost
        if slight:
            return point, steps, True
    return point, max_iter, False
