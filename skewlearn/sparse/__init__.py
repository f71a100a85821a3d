"""SparseFourierRegressor: stepwise regression under the marginality principle.

Chapter: "Sparse regression". References: Miller (2002), "Subset Selection in Regression"; Nelder
(1977), "A Reformulation of Linear Models".

Read `estimator`, `criterion` and `search`. The search takes `candidates` from a scan of the `data`,
and their `moments` from another pass. `stepwise` chooses among them by `regression` in a basis from
`hierarchy`, and `report` turns its model into Walsh terms.
"""
