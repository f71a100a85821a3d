"""Input validation for every estimator. The rules are in the guide, under "What goes in".

Read `checks` (options and y), `frames` (tables), then the encoder `columns` with its `labels` and
`dates`, and `classes`. Then `duplicates` and `weights`, which set the effective sample size, and
the `diagnostics`.
"""
