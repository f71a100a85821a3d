"""The two papers' estimators, as Parts I and II of the book derive them.

The Fourier paper: `plain`, `resampling` and `dss`, which share `termwise`; `cell_noise` for the
errors of DSS; and their exact means and variances in `theory`.
The boosting paper: `scale_space`, with its `bump_search`.
"""
