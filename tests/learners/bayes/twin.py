"""Naive Bayes as a product of plain probabilities."""

import math
from statistics import NormalDist, fmean, pvariance


def probabilities(X, y, query, categorical, alpha, var_smoothing):
    products = []
    for label in sorted(set(y)):
        product = y.count(label) / len(y)
        for column, value in enumerate(query):
            every = [row[column] for row in X if not math.isnan(row[column])]
            own = [
                row[column] for row, c in zip(X, y, strict=True) if c == label and not math.isnan(row[column])
            ]
            if column in categorical and value in every:
                product *= (own.count(value) + alpha) / (len(own) + alpha * len(set(every)))
            elif column not in categorical and len(set(every)) > 1 and not math.isnan(value):
                variance = pvariance(own or every) + var_smoothing * pvariance(every)
                product *= NormalDist(fmean(own or every), math.sqrt(variance)).pdf(value)
        products.append(product)
    return [product / sum(products) for product in products]
