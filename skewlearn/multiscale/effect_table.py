"""One term of a model as a table: its values, its effect with a band, and where the rows are."""

from typing import Any

import numpy as np

from skewlearn._shared.columns import DATES, DURATIONS, SECONDS_A_DAY
from skewlearn.multiscale.basis import Axis
from skewlearn.multiscale.model import STANDARD_ERRORS, AdditiveModel

OTHER_LABELS = "(other)"


def effect_table(
    model: AdditiveModel, t: int, names: list[str], outputs: list[int], classes: Any
) -> Any:
    """Term t, whose features have these names. `classes` name the outputs, if there are several."""
    import pandas as pd  # Nothing else here needs it, so it is optional.

    shares, axes = model.weights[t], [basis.axis for basis in model.term_bases(model.terms[t])]
    margins = [shares] if len(axes) == 1 else [shares.sum(axis=1), shares.sum(axis=0)]
    listed = [_listed_nodes(axis, margin) for axis, margin in zip(axes, margins, strict=True)]
    output, *nodes = (grid.ravel() for grid in np.meshgrid(outputs, *listed, indexing="ij"))

    effect = model.effects.tables[t][(*nodes, output)]
    margin = STANDARD_ERRORS * model.standard_errors()[t][(*nodes, output)]
    results = {"effect": effect, "lower": effect - margin, "upper": effect + margin}
    results["share"] = shares[tuple(nodes)]
    columns = {"class": classes[output]} if len(outputs) > 1 else {}
    for name, axis, at in zip(names, axes, nodes, strict=True):
        while name in results or name in columns:
            name += " (value)"
        columns[name] = _values(axis)[at]
    return pd.DataFrame(columns | results)


def _listed_nodes(axis: Axis, shares: np.ndarray) -> np.ndarray:
    """The nodes in their natural order, then missing and other labels if any row had them."""
    return np.append(axis.nodes_in_order(), axis.n_known + np.flatnonzero(shares[axis.n_known :]))


def _values(axis: Axis) -> np.ndarray:
    """What each node stands for, as the user would write it."""
    if axis.labels is not None:
        return np.array([*axis.labels, None, OTHER_LABELS], object)
    values = np.append(axis.values, np.nan)
    if axis.kind == DATES:  # A float of days since 1970 is good to about a microsecond.
        return (values * SECONDS_A_DAY * 1e3).round().astype("datetime64[ms]")
    if axis.kind == DURATIONS:
        return (values * SECONDS_A_DAY * 1e6).round().astype("timedelta64[us]")
    return values
