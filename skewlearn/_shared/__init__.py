"""What every estimator needs, and what knows nothing of spectra or boosting.

Users' input: `checks` (options and y), `frames` (tables), `columns` (what those hold) and
`weights`. Speed: `threads`, and `compiled`, which alone imports numba.
"""
