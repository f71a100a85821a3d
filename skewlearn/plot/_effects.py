"""What a multiscale booster has learnt."""

from typing import TYPE_CHECKING, Any

import numpy as np

from skewlearn._shared.checks import check_number
from skewlearn.multiscale.base import MultiscaleBooster, find_outputs, find_term
from skewlearn.multiscale.model import STANDARD_ERRORS
from skewlearn.plot._rulers import lay_out
from skewlearn.plot._shared import BLUE, GREY, axes, heat_map, label_rows, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

DOT_AREA = 300  # In square points, for a cell that held all the rows.
FULL_COLOUR = 0.2  # A cell has it if this share as many rows are near as are near the typical row.
N_BINS, HISTOGRAM_HEIGHT = 40, 0.2  # Of the rows' histogram, which takes the foot of the plot.
BANDS = {"wide": (0, 2), "medium": (2, 4), "narrow": (4, np.inf)}  # Of levels.


def effect(model: Any, term: Any = 0, *, label: Any = None, ax: "Axes | None" = None) -> "Axes":
    """Draw one feature's effect, or one pair's, with its 95% band, over the training rows.

    A pair's map has no band, and fades where few rows are near. Its dots show the rows.

    Parameters
    ----------
    model : MultiscaleBoostRegressor or MultiscaleBoostClassifier
    term : int, str or tuple
        A feature's position or name, a tuple of two such, or an entry of `term_names_`. A text
        column shows its 30 commonest labels, in their own order if they are ordered categories.
        Dates are shown in UTC. Missing values, if any, come last.
    label : optional
        With more than two classes, the one to draw. By default a feature shows them all, and a
        pair shows the first.
    ax : Axes, optional
    """
    t, outputs = check_term(model, term), find_outputs(model, label)
    features, table = model.terms_[t], model.model_.effects.tables[t]
    weights, names = model.model_.weights[t], [model.term_names_[j] for j in features]
    ax = axes(ax)
    sides = zip(model.model_.term_bases(features), (ax.xaxis, ax.yaxis), names, strict=False)
    (nodes, x, edges), *second = [lay_out(basis.axis, ruler, name) for basis, ruler, name in sides]
    if second:
        ((columns, y, y_edges),) = second
        cells = np.ix_(nodes, columns)
        near = model.model_.shares_near(t)[cells]
        opacity = np.sqrt(
            np.minimum(near / (FULL_COLOUR * np.average(near, weights=near + 1e-300)), 1)
        )
        name = scale_name(model, outputs[0])
        heat_map(ax, edges, y_edges, table[cells][..., outputs[0]], name, opacity)
        areas = weights[cells].ravel() * DOT_AREA
        ax.scatter(x.repeat(len(y)), np.tile(y, len(x)), s=areas, color="black", linewidths=0)
        return ax

    axis = model.model_.axes[t]
    on_curve = nodes < (len(axis.values) if len(axis.values) > 2 else 0)
    _density(ax, x, edges, weights[nodes], on_curve)
    for k in outputs:
        colour = BLUE if len(outputs) == 1 else f"C{k}"
        ax.plot(x[on_curve], table[nodes[on_curve], k], color=colour)
        ax.plot(x[~on_curve], table[nodes[~on_curve], k], "o", color=colour)
        if model.model_.stderr is not None:  # A model from an older file has none.
            stderr = model.model_.standard_errors()[t][nodes, k]
            _band(ax, x, table[nodes, k], STANDARD_ERRORS * stderr, on_curve, colour)
    if len(outputs) > 1:
        ax.legend(ax.lines[-2 * len(outputs) :: 2], [literal(f" {c}") for c in model.classes_])
    ax.set_ylabel(scale_name(model, outputs[0] if len(outputs) == 1 else None))
    return ax


def scales(model: Any, feature: Any = 0, *, label: Any = None, ax: "Axes | None" = None) -> "Axes":
    """Draw a numeric feature's effect, and the parts of it that each band of widths makes.

    Wide bumps are at least half the warped range apart, and narrow ones at most a sixteenth.
    """
    t, k = check_term(model, feature), find_outputs(model, label)[0]
    additive = model.model_
    if t >= len(additive.axes) or additive.axes[t].labels is not None:
        raise ValueError(f"{feature!r} is a pair or has labels, so it has no scales. Use effect.")
    basis, weights, whole = additive.bases[t], additive.weights[t], additive.effects.tables[t][:, k]
    amplitudes = list(additive.term_amplitudes(additive.n_rounds))[t][:-1, k]
    levels = np.nan_to_num(basis.levels)  # A constraint's corrections, of level inf, are narrow.
    parts = {
        name: basis.heights.T @ (amplitudes * (low <= levels) * (levels < high))
        for name, (low, high) in BANDS.items()
    }
    if t in additive.pair_bases:
        parts["moved from pairs"] = whole - sum(parts.values())
    ax = axes(ax)
    x = lay_out(basis.axis, ax.xaxis, model.term_names_[t], with_missing=False).positions
    ax.plot(x, whole[:-2], color="black", linewidth=2, label="whole effect")
    for name, part in parts.items():
        ax.plot(x, (part - weights @ part)[:-2], linewidth=1.2, label=name)
    ax.set_ylabel(scale_name(model, k))
    ax.legend()
    return ax


def importances(model: Any, *, n_terms: int = 15, ax: "Axes | None" = None) -> "Axes":
    """Draw the terms with the largest mean absolute contribution."""
    check_term(model, 0)
    check_number("n_terms", n_terms, 1, whole=True)
    sizes = model.term_importances_
    top, ax = np.argsort(-sizes, kind="stable")[:n_terms], axes(ax)
    ax.barh(range(len(top)), sizes[top], color=BLUE)
    label_rows(ax, np.array(model.term_names_, object)[top])
    ax.set_xlabel("mean absolute contribution")
    return ax


def check_term(model: Any, term: Any) -> int:
    """A term's position in `terms_`."""
    if not isinstance(model, MultiscaleBooster):
        raise TypeError(f"This plot draws a multiscale booster, not a {type(model).__name__}.")
    return find_term(model, term)


def scale_name(model: Any, output: int | None) -> str:
    """What an effect on this output, or on each, is an effect on."""
    if not hasattr(model, "classes_"):
        return "effect on log y" if model.link_ == "log" else "effect on y"
    if len(model.classes_) == 2:
        return literal(f"effect on the log odds of {model.classes_[1]}")
    return literal(f"effect on the score of {'each' if output is None else model.classes_[output]}")


def _band(
    ax: "Axes", x: np.ndarray, y: np.ndarray, margin: np.ndarray, on_curve: np.ndarray, colour: str
) -> None:
    """A ribbon along the curve, and a bar through each point that stands alone."""
    lower, upper, alone = y - margin, y + margin, ~on_curve
    if on_curve.any():
        ribbon = x[on_curve], lower[on_curve], upper[on_curve]
        ax.fill_between(*ribbon, color=colour, alpha=0.25, linewidth=0)
    if alone.any():
        ax.vlines(x[alone], lower[alone], upper[alone], color=colour, linewidth=1.2)


def _density(
    ax: "Axes", x: np.ndarray, edges: np.ndarray, weights: np.ndarray, on_curve: np.ndarray
) -> None:
    """A histogram of the training rows along the foot of the plot."""
    centres, widths, shares = x[~on_curve], np.diff(edges)[~on_curve] / 2, weights[~on_curve]
    if on_curve.any():
        n = on_curve.sum()
        bins = np.linspace(edges[0], edges[n], N_BINS + 1)
        below = np.interp(bins, edges[: n + 1], np.append(0, np.cumsum(weights[:n])))
        centres = np.append(centres, (bins[1:] + bins[:-1]) / 2)
        widths, shares = np.append(widths / 3, np.diff(bins)), np.append(shares, np.diff(below))
    foot = ax.get_xaxis_transform()
    heights = HISTOGRAM_HEIGHT * shares / shares.max()
    ax.bar(centres, heights, widths, transform=foot, color=GREY, alpha=0.35, linewidth=0)
