"""Plots of a landscape."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from skewlearn.gp.effects import find_effects
from skewlearn.gp.landscape import LandscapeRegressor
from skewlearn.gp.model import Landscape
from skewlearn.gp.posterior import Normal
from skewlearn.plot._axes import BLUE, GREY, axes, heat_map, label_rows, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

CURVE_POINTS = 200
MAX_TICKS = 20  # Of numbered sites. Every column of a table is named.
# Amino acids in groups of like chemistry, so that a site's preference shows as a band.
AMINO_ACIDS = "GAVLIMFYWCPSTNQDEHKR*-"


def link(model: Any, *, ax: "Axes | None" = None) -> "Axes":
    """Draw a landscape's link over a sample of its rows, with the band that holds 95% of the noise.

    Each row is placed at the latent value that the other rows predict for it, so the scatter is
    that of new rows. It exceeds the band by what is not known of the latent.
    """
    landscape = _landscape_of(model)
    latent, y = landscape.sample
    grid = np.linspace(latent.min(), latent.max(), CURVE_POINTS)
    band = landscape.link.interval(Normal(grid, 0 * grid), 0.95, landscape.known_errors)
    curve = landscape.link.curve(grid)

    offset, unit = landscape.latent_scale
    y, band, curve = (landscape.centre + landscape.spread * z for z in (y, band, curve))
    ax = axes(ax)
    ax.plot(offset + unit * latent, y, ".", color=GREY, markersize=3, label="held-out rows")
    ax.fill_between(offset + unit * grid, *band.T, color=BLUE, alpha=0.2, lw=0, label="noise")
    ax.plot(offset + unit * grid, curve, color=BLUE, label="link")
    ax.set(xlabel="latent value", ylabel="y")
    ax.legend(loc="upper left")
    return ax


def letters(model: Any, *, ax: "Axes | None" = None) -> "Axes":
    """Draw a landscape's single effects, as a map of sites by letters.

    A dot marks the reference's letter, and a grey square a letter that no row has at that site.
    """
    landscape = _landscape_of(model)
    alphabet, singles = landscape.alphabet, find_effects(landscape, 1)
    names = sorted({*singles.letters.ravel(), *alphabet.reference}, key=_numbers_first)
    if set(names) <= set(AMINO_ACIDS) and len(names) > len("ACGT*-"):
        names.sort(key=AMINO_ACIDS.index)
    place = {name: row for row, name in enumerate(names)}
    sites, own = np.arange(len(alphabet.sites)), [place[name] for name in alphabet.reference]
    table = np.full((len(sites), len(names)), np.nan)
    table[sites, own] = 0
    table[singles.sites.ravel(), [place[name] for name in singles.letters.ravel()]] = singles.effect

    ax = axes(ax)
    edges = (np.arange(size + 1) - 0.5 for size in table.shape)
    heat_map(ax, next(edges), next(edges), table, "effect on the latent")
    ax.plot(sites, own, ".", color="black", markersize=3)
    label_rows(ax, names)
    ax.set_xticks(*_ticks(landscape, sites), rotation=0 if alphabet.are_sequences else 90)
    ax.set(xlabel="site", ylabel="letter", ylim=(len(names) - 0.5, -0.5))
    return ax


def pairs_of_sites(model: LandscapeRegressor, n_sites: int, ax: "Axes | None") -> "Axes":
    """Draw the root mean square of the pairs' effects, at each two of the strongest sites."""
    landscape = _landscape_of(model)
    pairs = find_effects(landscape, 2)
    sites, places = np.unique(pairs.sites, return_inverse=True)
    squares, counts = np.zeros((2, len(sites), len(sites)))
    for first, second in (places.reshape(-1, 2).T, places.reshape(-1, 2).T[::-1]):
        np.add.at(squares, (first, second), pairs.effect**2)
        np.add.at(counts, (first, second), 1)
    table = np.sqrt(np.divide(squares, counts, out=np.full_like(squares, np.nan), where=counts > 0))
    shown = np.sort(np.argsort(-np.nansum(table**2, axis=0), kind="stable")[:n_sites])

    ax, edges = axes(ax), np.arange(len(shown) + 1) - 0.5
    if len(shown):
        mesh = ax.pcolormesh(edges, edges, table[np.ix_(shown, shown)], cmap="Purples", vmin=0)
        ax.figure.colorbar(mesh, ax=ax, label="root mean square effect of a pair")
        ax.set(aspect="equal", ylim=(edges[-1], edges[0]))
    ax.set_xticks(*_ticks(landscape, sites[shown]), rotation=90)
    ax.set_yticks(*_ticks(landscape, sites[shown]))
    ax.set(xlabel="site", ylabel="site", facecolor="0.85")
    return ax


def _ticks(landscape: Landscape, sites: np.ndarray) -> tuple[range, list[str]]:
    """Where to name these sites. Only an unbroken run of numbers can do with some of them."""
    alphabet = landscape.alphabet
    is_run = alphabet.are_sequences and (np.diff(sites) == 1).all()
    places = range(0, len(sites), len(sites) // MAX_TICKS + 1 if is_run else 1)
    return places, [literal(alphabet.sites[sites[place]]) for place in places]


def _numbers_first(label: str) -> tuple[float, str]:
    return float(np.fmin(pd.to_numeric(label, errors="coerce"), np.inf)), label


def _landscape_of(model: Any) -> Landscape:
    if not isinstance(model, LandscapeRegressor):
        raise TypeError(f"Give a LandscapeRegressor, not a {type(model).__name__}.")
    check_is_fitted(model)
    return model.landscape_
