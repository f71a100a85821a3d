"""SparseFourierRegressor: stepwise regression on Walsh terms, with a Bonferroni correction.

Chapter: "A few large terms". Reference: Miller (2002), "Subset Selection in Regression".

Read `estimator`, `criterion` and `search`. The search takes candidates from `scores`, chooses among
them by `stepwise` regression, and tests each term's `significance`.
"""
