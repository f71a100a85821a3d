"""The multiscale booster: a sum of curves and pairs. "A booster for daily use" derives it.

Read `estimators`, then what they fit: a `model` that is made of a `basis` for each feature. A fit
draws a `sample` of the rows, which may lie in `chunks`, and adds the `rare` ones; chooses each
feature's `atoms`; and lowers one of the `losses` by `boosting`.
"""
