"""What a scale-space booster has fitted, round by round."""

from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from skewlearn._shared.checks import check_number, check_target
from skewlearn._shared.columns import NUMBERS
from skewlearn.multiscale.basis import Axis
from skewlearn.papers.bump_search import bump
from skewlearn.papers.scale_space import (
    ScaleSpaceBooster,
    bump_of_each_round,
    column_kinds,
    read_numbers,
)
from skewlearn.plot._rulers import lay_out
from skewlearn.plot._shared import BLUE, GREY, axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def booster(
    model: ScaleSpaceBooster,
    X: Any = None,
    y: Any = None,
    *,
    feature: int | str = 0,
    n_rounds: int | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw the mean plus a booster's bumps on one feature, with each bump as a thin line.

    Parameters
    ----------
    model : ScaleSpaceBooster
        A fitted booster.
    X, y : array-like, optional
        X sets the range, which otherwise covers the bumps. With y the rows are drawn too, less
        the bumps on other features, so that they scatter about the curve.
    feature : int or str
        The column's position or name.
    n_rounds : int, optional
        Draw the model as it was after this many rounds.
    ax : Axes, optional
        Where to draw.
    """
    if not isinstance(model, ScaleSpaceBooster):
        raise TypeError(f"plot.booster draws a ScaleSpaceBooster, not a {type(model).__name__}.")
    check_is_fitted(model)
    if y is not None and X is None:
        raise ValueError("y was given without X. Pass both to draw the rows.")
    if n_rounds is not None:
        check_number("n_rounds", n_rounds, whole=True)
    positions = range(model.n_features_in_)
    names = list(getattr(model, "feature_names_in_", [f"x{j}" for j in positions]))
    if feature not in names and feature not in positions:
        raise ValueError(f"feature={feature!r} is unknown. Use a position or one of {names}.")
    column = names.index(feature) if feature in names else int(feature)

    features = model.features_[:n_rounds]
    own = np.flatnonzero(features == column)
    centres, widths = model.centres_[own], model.widths_[own]
    # Points about every centre, or an even grid would step over the narrow bumps.
    finite = np.isfinite(widths)
    grid = (centres[finite] + np.outer(np.linspace(-3, 3, 25), widths[finite])).ravel()
    if X is not None:
        X = read_numbers(model, X)
        low, high = X[:, column].min(), X[:, column].max()
    else:
        low, high = (grid.min(), grid.max()) if len(grid) else (0, 1)
    grid = np.union1d(grid.clip(low, high), np.linspace(low, high, 400))
    curves = model.amplitudes_[own] * bump(grid[:, None], centres, widths)

    ax = axes(ax)
    axis = Axis(np.linspace(low, high, 3), None, False, column_kinds(model)[column])
    ends = lay_out(axis, ax.xaxis, names[column]).positions

    def drawn(x: np.ndarray) -> np.ndarray:
        return x if axis.kind == NUMBERS else np.interp(x, axis.values, ends)

    if y is not None:
        bumps = zip(features, bump_of_each_round(model, X), strict=False)
        partial = check_target(y, len(X)) - sum(heights for j, heights in bumps if j != column)
        ax.plot(drawn(X[:, column]), partial, ".", color=GREY, markersize=4, label="data")
    if len(own):
        ax.plot(drawn(grid), model.intercept_ + curves, color=BLUE, linewidth=0.6, alpha=0.35)
    ax.plot(drawn(grid), model.intercept_ + curves.sum(axis=1), c=BLUE, linewidth=2, label="fit")
    ax.set_ylabel("y" if len(names) == 1 else "y, less the other features' bumps")
    return ax
