"""The multiscale estimators: a generalised additive model with pairs, fitted by boosting.

Chapters: "From Algorithm 1 to a booster" and "Effects to publish". Reference: Hastie and Tibshirani
(1990), "Generalized Additive Models".

Read `estimators` and their `base`, then what they fit: a `model` on a `basis` for each feature,
with `purification` of its pairs. A `fit` draws a `sample` of the rows, and minimises one of the
`losses` by `boosting`, which updates `terms` through compiled `loops` and screens `pairs`. Last,
`smoothing` replaces each effect by its `posterior` mean, and finds its `bands`.
"""
