"""One prediction of a multiscale booster, as the sum of its terms."""

import numbers
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from skewlearn._shared.checks import check_number
from skewlearn._shared.frames import as_table, columns_of
from skewlearn.multiscale.base import find_outputs, offsets_for
from skewlearn.multiscale.model import STANDARD_ERRORS
from skewlearn.plot._effects import check_term, scale_name
from skewlearn.plot._shared import BLUE, GREY, RED, axes, label_rows

if TYPE_CHECKING:
    from matplotlib.axes import Axes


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
        With more than two classes, the one to explain. By default it is the likeliest.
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
    margins = STANDARD_ERRORS * stderr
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
            import pandas as pd  # A model has names only if it was fitted to a frame.

            row = pd.DataFrame(row, columns=names)
    if (n_rows := len(as_table(row))) != 1:
        raise ValueError(f"plot.explain draws one row, not {n_rows}. Pass one, such as X[:1].")
    return row


def _step_names(model: Any, X: Any) -> list[str]:
    """Each feature's name with its value, and then each pair's name."""
    cells = [column.cells[0] for column in columns_of(as_table(X))]
    own = [f"{name} = {_text(cell)}" for name, cell in zip(model.term_names_, cells, strict=False)]
    return own + model.term_names_[len(own) :]


def _text(cell: Any) -> str:
    if isinstance(cell, np.datetime64):
        return str(np.datetime_as_string(cell, unit="auto"))
    if isinstance(cell, numbers.Real) and not isinstance(cell, numbers.Integral):
        return "missing" if np.isnan(float(cell)) else f"{float(cell):.6g}"
    return "missing" if cell is None else str(cell)
