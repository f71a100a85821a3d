"""A term's effect, or its difference from a baseline, as a table with 95% intervals."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from skewlearn._validation.columns import read_columns
from skewlearn._validation.frames import as_table
from skewlearn.additive.basis import Axis
from skewlearn.additive.model import Z_95, AdditiveModel


def effect_table(
    model: AdditiveModel,
    t: int,
    names: list[str],
    outputs: list[int],
    classes: Any,
    baseline: Mapping[int, Any],
) -> pd.DataFrame:
    """Term t, whose features have these names. `classes` name the outputs, if there are several."""
    mass, axes = model.weights[t], [basis.axis for basis in model.term_bases(model.terms[t])]
    margins = [mass] if len(axes) == 1 else [mass.sum(axis=1), mass.sum(axis=0)]
    listed = [_listed_nodes(axis, margin) for axis, margin in zip(axes, margins, strict=True)]
    output, *nodes = (grid.ravel() for grid in np.meshgrid(outputs, *listed, indexing="ij"))

    if baseline:
        rows, base = {}, {}
        for j, name, axis, at in zip(model.terms[t], names, axes, nodes, strict=True):
            values = np.append(axis.values, np.nan) if axis.labels is None else axis.node_values()
            rows[j] = base[j] = model.axes[j].locate(values[at])
            if j in baseline:
                base[j] = np.full(len(at), _position(model.axes[j], name, baseline[j]))
        effect, stderr = (
            x[np.arange(len(output)), output] for x in _differences(model, t, rows, base)
        )
    else:
        effect = model.effects.tables[t][(*nodes, output)]
        stderr = model.standard_errors[t][(*nodes, output)]
    results = {"effect": effect, "lower": effect - Z_95 * stderr, "upper": effect + Z_95 * stderr}
    results["share"] = mass[tuple(nodes)]
    columns = {"class": classes[output]} if len(outputs) > 1 else {}
    for name, axis, at in zip(names, axes, nodes, strict=True):
        while name in results or name in columns:
            name += " (value)"
        values = axis.node_values()[at]
        columns[name] = pd.DatetimeIndex(values, tz="UTC") if axis.has_zone else values
    return pd.DataFrame(columns | results)


def _listed_nodes(axis: Axis, margin: np.ndarray) -> np.ndarray:
    """The nodes in their natural order, then missing and other labels if any row had them."""
    return np.append(axis.nodes_in_order(), axis.n_known + np.flatnonzero(margin[axis.n_known :]))


def _position(axis: Axis, name: str, value: Any) -> float:
    """Where a baseline lies on a feature's axis. It is read as a cell of X would be."""
    (column,), _ = read_columns(as_table(pd.DataFrame({name: [value]})), [axis.format])
    (position,) = axis.locate(column)
    if position >= axis.n_known + axis.has_missing:
        raise ValueError(
            f"baseline={value!r} is not a value that {name!r} had in training. Use one that "
            "effect_table lists."
        )
    return position


def _differences(
    model: AdditiveModel, t: int, rows: dict[int, np.ndarray], base: dict[int, np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Term t and its features' own effects, at the rows less at the base, with standard errors."""
    terms = {t, *model.terms[t]}

    def difference(tables: dict[int, np.ndarray]) -> Any:
        own = terms & set(tables)
        return sum(model.read(s, tables[s], rows) - model.read(s, tables[s], base) for s in own)

    effect = difference(dict(enumerate(model.effects.tables)))
    variances = np.zeros(effect.shape)
    for output, _, tables in model.deviations():
        if terms & set(tables):
            variances[:, output] += np.sum(difference(tables) ** 2, axis=1)
    for s in terms:
        assert model.stderr is not None
        differs = np.any([rows[j] != base[j] for j in model.terms[s]], axis=0)
        for at in (rows, base):
            variances += differs[:, None] * model.read(s, model.stderr[s].astype(float), at) ** 2
    return effect, model.scale * np.sqrt(variances)
