"""What every estimator needs, and what knows nothing of spectra or boosting.

Users' input: `checks` (options and y), `columns` (tables), `weights` and `folds`.
Speed: `threads`, and `compiled`, which alone imports numba.
"""
