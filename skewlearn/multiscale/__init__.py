"""The multiscale booster: a sum of curves and pairs. "From Algorithm 1 to a booster" derives it.

Read `estimators` and their `base`, which reads the user's `arguments`. Then what they fit: a
`model`, made of a `basis` for each feature, whose terms an `effect_table` lists. A `fit` samples
the `rows`, chooses each feature's `atoms`, adds them by `boosting`, and ends by `smoothing`.
"""
