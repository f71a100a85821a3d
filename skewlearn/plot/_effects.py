"""What a multiscale booster has learnt."""

from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from skewlearn._shared.checks import check_number
from skewlearn.multiscale.estimators import MultiscaleBooster
from skewlearn.plot._rulers import lay_out
from skewlearn.plot._shared import BLUE, GREY, axes, heat_map, label_rows, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

DOT_AREA = 300  # In square points, for a cell that held all the rows.
N_BINS, HISTOGRAM_HEIGHT = 40, 0.2  # Of the rows' histogram, which takes the foot of the plot.
BANDS = {"wide": (0, 2), "medium": (2, 4), "narrow": (4, np.inf)}  # Of levels.


def effect(model: Any, term: Any = 0, *, label: Any = None, ax: "Axes | None" = None) -> "Axes":
    """Draw one feature's effect, or one pair's, over the density of the training rows.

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
    t, outputs = _find(model, term), _outputs(model, label)
    features, table = model.terms_[t], model.model_.effects.tables[t]
    weights, names = model.model_.weights[t], [model.term_names_[j] for j in features]
    ax = axes(ax)
    sides = zip(model.model_.term_bases(features), (ax.xaxis, ax.yaxis), names, strict=False)
    (nodes, x, edges), *second = [lay_out(basis.axis, ruler, name) for basis, ruler, name in sides]
    if second:
        ((columns, y, y_edges),) = second
        cells = np.ix_(nodes, columns)
        heat_map(ax, edges, y_edges, table[cells][..., outputs[0]], _scale_name(model, outputs[0]))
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
    if len(outputs) > 1:
        ax.legend(ax.lines[-2 * len(outputs) :: 2], [literal(f" {c}") for c in model.classes_])
    ax.set_ylabel(_scale_name(model, outputs[0] if len(outputs) == 1 else None))
    return ax


def scales(model: Any, feature: Any = 0, *, label: Any = None, ax: "Axes | None" = None) -> "Axes":
    """Draw a numeric feature's effect, and the parts of it that each band of widths makes.

    Wide bumps are at least half the warped range apart, and narrow ones at most a sixteenth.
    """
    t, k = _find(model, feature), _outputs(model, label)[0]
    additive = model.model_
    if t >= len(additive.axes) or additive.axes[t].labels is not None:
        raise ValueError(f"{feature!r} is a pair or has labels, so it has no scales. Use effect.")
    basis, weights, whole = additive.bases[t], additive.weights[t], additive.effects.tables[t][:, k]
    amplitudes, levels = list(additive.term_amplitudes(additive.n_rounds))[t][:-1, k], basis.levels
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
    ax.set_ylabel(_scale_name(model, k))
    ax.legend()
    return ax


def importances(model: Any, *, n_terms: int = 15, ax: "Axes | None" = None) -> "Axes":
    """Draw the terms with the largest mean absolute contribution."""
    _find(model, 0)
    check_number("n_terms", n_terms, 1, whole=True)
    sizes = model.term_importances_
    top, ax = np.argsort(-sizes, kind="stable")[:n_terms], axes(ax)
    ax.barh(range(len(top)), sizes[top], color=BLUE)
    label_rows(ax, np.array(model.term_names_, object)[top])
    ax.set_xlabel("mean absolute contribution")
    return ax


def _find(model: Any, term: Any) -> int:
    """A term's position in `terms_`."""
    if not isinstance(model, MultiscaleBooster):
        raise TypeError(f"This plot draws a multiscale booster, not a {type(model).__name__}.")
    check_is_fitted(model, "model_")
    names, terms = model.term_names_, model.terms_
    if isinstance(term, tuple | list):
        if (features := tuple(sorted(_find(model, one) for one in term))) in terms:
            return terms.index(features)
    elif term in names:
        return names.index(term)
    elif term in range(len(names)):
        return int(term)
    raise ValueError(f"The model has no term {term!r}. Use a position, or one of term_names_.")


def _outputs(model: Any, label: Any) -> list[int]:
    n_outputs = len(model.model_.start)
    if label is None:
        return list(range(n_outputs))
    classes = list(model.classes_[-n_outputs:]) if hasattr(model, "classes_") else []
    if label not in classes:
        names = ", ".join(map(str, classes)) or "None"
        raise ValueError(f"label={label!r} is unknown. Use one of these: {names}.")
    return [classes.index(label)]


def _scale_name(model: Any, output: int | None) -> str:
    if not hasattr(model, "classes_"):
        return "effect on log y" if model.link_ == "log" else "effect on y"
    if len(model.classes_) == 2:
        return literal(f"effect on the log odds of {model.classes_[1]}")
    return literal(f"effect on the score of {'each' if output is None else model.classes_[output]}")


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
