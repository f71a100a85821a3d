"""Input validation for every estimator. The rules are in the guide, under "What goes in".

Read `checks` (options and y), `frames` (tables), `columns` (their contents) and `classes`. Then
`weights` and `duplicates`, which set the effective sample size, and the `diagnostics`.
"""
