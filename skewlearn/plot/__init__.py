"""Plots of spectra, landscapes and boosters. Each takes an optional Axes, and returns its own."""

from skewlearn.plot._boosters import booster, effect, explain, importances, scales
from skewlearn.plot._landscapes import letters, link
from skewlearn.plot._spectra import orders, pairs, spectrum

__all__ = [
    "booster",
    "effect",
    "explain",
    "importances",
    "letters",
    "link",
    "orders",
    "pairs",
    "scales",
    "spectrum",
]
