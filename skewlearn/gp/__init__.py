"""Gaussian processes on bits and on sequences.

Chapters: "A prior over scales" and "More letters, and a ceiling". Reference: Rasmussen and Williams
(2006), "Gaussian Processes for Machine Learning".

Read `kernel` and `posterior` first. BayesianFourierRegressor, in `fourier`, pools its
`measurements` and optimises its `hyperparameters`. `sequences` turns mutations and letters to bits.

LandscapeRegressor, in `landscape`, fits y = link(latent) + noise on an `alphabet`. Its latent has a
`prior`, and is solved in `function_space` for few rows or in `weight_space` for many. Expectation
`propagation` joins that to the `likelihood`, whose parameters come from `calibration`. The result
is a `model`, which gives the effects and, by `anova`, the variance by order.
"""
