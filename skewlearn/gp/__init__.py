"""Gaussian processes on bits and on sequences.

Chapters: "Gaussian processes on the cube" and "Fitness landscapes". Reference: Rasmussen and
Williams (2006), "Gaussian Processes for Machine Learning".

The model is y = link(f) + noise. Read `kernel`, `exact` and `posterior` first, then `likelihood`.
`design` chooses the kernel's columns, with `amino_acids` for a protein, and the `prior` of its
variances. `propagation` joins a solver to the likelihood, whose parameters come from `calibration`.
`inference` chooses the solver: `exact`, or a trend on `columns` followed by `experts` or `pairs`.

There are two fronts. BayesianFourierRegressor, in `fourier`, has bits and the identity link.
LandscapeRegressor, in `landscape`, reads an `alphabet` and keeps a `model`, which gives `effects`
of `sets` of substitutions and, by `anova`, the variance by order. Both standardise their
`measurements`. `mutations` turns names into sequences, and `sequences` turns those into bits.
"""
