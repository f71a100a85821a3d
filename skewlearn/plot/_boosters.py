"""Plots of the boosters: effects and importances, one prediction's terms, and the paper's bumps."""

import numbers
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from skewlearn._validation.checks import check_number, check_row_order, check_target
from skewlearn._validation.columns import NUMBERS
from skewlearn._validation.frames import as_table, columns_of
from skewlearn.additive.base import MultiscaleBooster, find_outputs, find_term, offsets_for
from skewlearn.additive.basis import Axis
from skewlearn.additive.model import Z_95
from skewlearn.papers.scale_space import ScaleSpaceBooster, bump, bump_of_each_round, read_numbers
from skewlearn.plot._axes import BLUE, GREY, RED, axes, heat_map, label_rows, lay_out, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

DOT_AREA = 300  # In square points, for a cell that held all the rows.
FULL_COLOUR = 0.2  # A cell is opaque from this fraction of the typical density of rows.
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
    (nodes, x, edges), *second = [lay_out(basis.axis, side, name) for basis, side, name in sides]
    if second:
        ((columns, y, y_edges),) = second
        cells = np.ix_(nodes, columns)
        near = model.model_.local_frequencies(t)[cells]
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
            stderr = model.model_.standard_errors[t][nodes, k]
            _band(ax, x, table[nodes, k], Z_95 * stderr, on_curve, colour)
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
    amplitudes = list(additive.by_term(additive.scale * additive.totals(additive.n_rounds)))[t][
        :-1, k
    ]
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
    centres, widths, frequencies = x[~on_curve], np.diff(edges)[~on_curve] / 2, weights[~on_curve]
    if on_curve.any():
        n = on_curve.sum()
        bins = np.linspace(edges[0], edges[n], N_BINS + 1)
        below = np.interp(bins, edges[: n + 1], np.append(0, np.cumsum(weights[:n])))
        centres = np.append(centres, (bins[1:] + bins[:-1]) / 2)
        widths = np.append(widths / 3, np.diff(bins))
        frequencies = np.append(frequencies, np.diff(below))
    foot = ax.get_xaxis_transform()
    heights = HISTOGRAM_HEIGHT * frequencies / frequencies.max()
    ax.bar(centres, heights, widths, transform=foot, color=GREY, alpha=0.35, linewidth=0)


def explain(
    model: Any,
    row: Any,
    *,
    n_terms: int = 10,
    offset: float | None = None,
    label: Any = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw one row's score as steps from the intercept, largest first, with their 95% bands.

    Parameters
    ----------
    model : MultiscaleBoostRegressor or MultiscaleBoostClassifier
    row : table of one row, pandas Series, dict or list
    n_terms : int
        The most terms to name. The others share the last step.
    offset : float, optional
        The row's offset, which is then the first step.
    label : optional
        With more than two classes, the one to explain. By default it is the most probable.
    ax : Axes, optional
    """
    check_term(model, 0)
    check_number("n_terms", n_terms, 1, whole=True)
    X = _one_row(row, getattr(model, "feature_names_in_", None))
    if model.model_.stderr is None:  # The model is from an older file.
        stderr = 0 * (parts := model.contributions(X))
    else:
        parts, stderr = model.contributions(X, return_std=True)
    parts, stderr = (table.reshape(len(model.terms_), -1) for table in (parts, stderr))
    shift = np.sum(offsets_for(model, None if offset is None else np.ravel(offset), 1))
    intercepts = np.atleast_1d(model.intercept_)
    scores = intercepts + parts.sum(axis=0) + shift
    k = max(find_outputs(model, label), key=lambda output: scores[output])

    order = np.argsort(-np.abs(parts[:, k]), kind="stable")
    named, others = order[:n_terms], order[n_terms:]
    names = np.array(_step_names(model, X), object)
    steps = [("offset", shift, 0.0)] * (offset is not None)
    steps += zip(names[named], parts[named, k], stderr[named, k], strict=True)
    if len(others):
        steps.append((f"{len(others)} more", parts[others, k].sum(), 0.0))

    ax = axes(ax)
    _draw_steps(ax, intercepts[k], *map(np.array, zip(*steps, strict=True)))
    ax.set_xlabel(scale_name(model, k).removeprefix("effect on ").removeprefix("the "))
    return ax


def _draw_steps(
    ax: "Axes", start: float, names: np.ndarray, sizes: np.ndarray, stderr: np.ndarray
) -> None:
    ends, rows = start + np.cumsum(sizes), np.arange(len(sizes))
    ax.use_sticky_edges = False  # Or a bar's foot would be the edge of the plot.
    ax.barh(rows, sizes, 0.7, ends - sizes, color=np.where(sizes < 0, BLUE, RED))
    margins = Z_95 * stderr
    ax.hlines(rows, ends - margins, ends + margins, color="black", linewidth=1)
    ax.axvline(start, color=GREY, linewidth=1, label=f"intercept {start:.4g}")
    ax.axvline(ends[-1], color="black", linewidth=1, linestyle="--", label=f"total {ends[-1]:.4g}")
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)
    label_rows(ax, names)


def _one_row(row: Any, names: Any) -> Any:
    """The row as a table that the model can read."""
    if isinstance(row, Mapping) or (hasattr(row, "items") and np.ndim(row) == 1):
        cells = {str(name): value for name, value in row.items()}
        row = list(cells.values())
        if names is not None:
            if lacking := [name for name in names if name not in cells]:
                raise ValueError(f"The row has no {lacking[0]!r}. Give a value for every column.")
            row = [cells[name] for name in names]
    if np.ndim(row) == 1:
        row = [list(row)]
        if names is not None:
            row = pd.DataFrame(row, columns=names)
    if (n_rows := len(as_table(row))) != 1:
        raise ValueError(f"plot.explain draws one row, not {n_rows}. Pass one, such as X[:1].")
    return row


def _step_names(model: Any, X: Any) -> list[str]:
    """Each feature's name with its value, and then each pair's name."""
    cells = [column.iloc[0] for column in columns_of(as_table(X))]
    own = [f"{name} = {_text(cell)}" for name, cell in zip(model.term_names_, cells, strict=False)]
    return own + model.term_names_[len(own) :]


def _text(cell: Any) -> str:
    if pd.isna(cell):
        return "missing"
    if isinstance(cell, pd.Timestamp) and cell.tz is None:
        return str(np.datetime_as_string(cell.to_datetime64(), unit="auto"))
    is_fraction = isinstance(cell, numbers.Real) and not isinstance(cell, numbers.Integral)
    return f"{float(cell):.6g}" if is_fraction else str(cell)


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
    check_row_order(X, y, None)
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
    axis = Axis(np.linspace(low, high, 3), None, False, model.kinds_[column])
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
