"""Plots of spectra and boosters. Each takes an optional Axes and returns the one it drew on."""

from skewlearn.plot._effects import effect, importances, scales
from skewlearn.plot._explain import explain
from skewlearn.plot._rounds import booster
from skewlearn.plot._spectra import orders, pairs, spectrum

__all__ = ["booster", "effect", "explain", "importances", "orders", "pairs", "scales", "spectrum"]
