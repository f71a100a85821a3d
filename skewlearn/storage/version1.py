"""The reader of format version 1. It is frozen: never tune it, and never share its code.

Version 1 holds each object's attributes under the names that they had then. Of a booster's basis it
holds only the nodes, and the atoms followed from the solver's constants. So this file repeats that
construction with the numbers of the time written out, and imports nothing that could change them.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

Fields = dict[str, Any]
Build = Callable[[str, Fields], Any]

# Each estimator's options, and its fitted attributes apart from the features' number and names.
ESTIMATORS = {
    "MDFTRegressor": (
        "max_order terms threshold binarize verbose",
        "spectrum_ unidentified_ tally_",
    ),
    "DSSRegressor": (
        "max_order terms threshold empty_cells debias binarize verbose",
        "spectrum_ unidentified_ tally_",
    ),
    "ResamplingRegressor": (
        "max_order terms threshold empty_cells binarize random_state verbose",
        "spectrum_ unidentified_",
    ),
    "SparseFourierRegressor": (
        "max_order max_terms binarize verbose",
        "spectrum_ unidentified_ equivalents_ exhaustive_",
    ),
    "FourierLassoCV": (
        "max_order binarize random_state verbose",
        "spectrum_ alpha_ l1_ratio_ cv_score_",
    ),
    "BayesianFourierRegressor": (
        "max_order binarize verbose",
        "spectrum_ unidentified_ posterior_ centre_ scale_ rates_ noise_ loo_residuals_",
    ),
    "ScaleSpaceBooster": (
        "n_rounds schedule min_window window random_state verbose",
        "intercept_ features_ centres_ widths_ amplitudes_ windows_",
    ),
    "MultiscaleBoostRegressor": (
        "n_pairs loss max_rounds random_state verbose",
        "model_ cv_errors_ link_",
    ),
    "MultiscaleBoostClassifier": (
        "n_pairs max_rounds random_state verbose",
        "model_ cv_errors_ classes_",
    ),
}


def reader(build: Build) -> Build:
    """What builds version 1's objects, given what builds version 2's."""

    def read(kind: str, state: Fields) -> Any:
        match kind:
            case "Terms" | "Posterior" | "DecisionTree":
                return build(kind, state)
            case "Spectrum":
                return build(kind, _spectrum(state))
            case "Tally":
                return build(kind, _tally(state))
            case "Axis":
                return state  # It waits for its model, which knows whether it is in a pair.
            case "Additive":
                return build("AdditiveModel", _additive(state, build))
        return build(kind, _estimator(state, *ESTIMATORS[kind]))

    return read


def _estimator(state: Fields, options: str, attributes: str) -> Fields:
    given = {name: state.pop(name) for name in options.split()}
    fitted = ["n_features_in_", "feature_names_in_", *attributes.split()]
    learnt = {name: state.pop(name) for name in list(state) if name in fitted}
    return {"options": given, "notes": state, **learnt}


def _spectrum(state: Fields) -> Fields:
    names = ["terms", "values", "stderr", "n_features", "feature_names"]
    return {name: state.pop(f"_{name}") for name in names} | {"notes": state}


def _tally(state: Fields) -> Fields:
    columns = dict(
        zip(["counts", "weights", "sums", "squares"], state.pop("_table").T, strict=True)
    )
    return {name.removeprefix("_"): value for name, value in state.items()} | columns


def _additive(state: Fields, build: Build) -> Fields:
    def basis(axis: Fields, positions: np.ndarray, for_pairs: bool) -> Any:
        heights, levels = _atoms(axis, for_pairs)
        nodes = build("Axis", {name: axis[name] for name in ("values", "labels", "has_missing")})
        fields = {"axis": nodes, "heights": heights, "levels": levels, "positions": positions}
        return build("Basis", fields)

    axes = state.pop("axes")
    paired = sorted({j for term in state["terms"] if len(term) == 2 for j in term})
    bases = [basis(axis, np.arange(_n_known(axis) + 2.0), for_pairs=False) for axis in axes]
    pair_bases = {j: basis(*_coarse(axes[j]), for_pairs=True) for j in paired}
    return {"bases": bases, "pair_bases": pair_bases, **state}


def _n_known(axis: Fields) -> int:
    return len(axis["values"] if axis["labels"] is None else axis["labels"])


def _coarse(axis: Fields) -> tuple[Fields, np.ndarray]:
    """The axis that pairs used, and the position on it of each of this one's nodes."""
    limit, values, places = axis["pair_nodes"], axis["values"], axis["places"]
    if axis["labels"] is not None:
        n = min(len(axis["labels"]), limit)
        positions = np.arange(float(len(axis["labels"])))
        positions[limit:] = n + 1
        return axis | {"labels": axis["labels"][:limit]}, np.append(positions, [n, n + 1])

    kept = np.arange(len(places))
    if len(places) > limit:  # Both ends, and the middle node of each even stretch between.
        stretches = (places * (limit - 1) + 0.500001).astype(int)
        edges = np.append(np.flatnonzero(np.diff(stretches, prepend=-1)), len(places))
        kept = (edges[:-1] + edges[1:] - 1) // 2
        kept[[0, -1]] = 0, len(places) - 1
    halves = values / 2
    nodes = np.append(halves[kept], np.inf)
    left = np.searchsorted(nodes, halves, side="right") - 1
    with np.errstate(invalid="ignore"):
        positions = left + np.fmax((halves - nodes[left]) / (nodes[left + 1] - nodes[left]), 0)
    coarse = axis | {"values": values[kept], "places": places[kept]}
    return coarse, np.append(positions, [len(kept), len(kept) + 1])


def _atoms(axis: Fields, for_pairs: bool) -> tuple[sparse.csr_array, np.ndarray]:
    """The heights and levels of a line, of each level's bumps, and of single nodes."""
    places, labels, n = axis["places"], axis["labels"], _n_known(axis)
    curves: list[np.ndarray] = []
    levels: list[float] = []
    if len(places) > 1:
        curves.append(2 * (places - np.median(places)))
        levels.append(0)
    if len(places) > 2:
        for level in range(1, min(int(np.log2(2 * n)), 6 if for_pairs else 7) + 1):
            distances = (places * 2.0**level - np.arange(2**level + 1)[:, None]) / 0.8
            curves.extend(np.maximum(np.exp(-0.5 * np.minimum(distances**2, 10)) - np.exp(-4.5), 0))
            levels += [level] * (2**level + 1)

    singles = list(range(n)) if labels is not None or (n > 2 and not for_pairs) else []
    levels += [1 if labels is not None else min(np.log2(n + 1) + 2, 9)] * len(singles)
    if axis["has_missing"]:
        singles.append(n)
        levels.append(0)
    smooth = sparse.csr_array(np.pad(np.reshape(curves, (len(curves), n)), [(0, 0), (0, 2)]))
    spikes = sparse.eye_array(n + 2, format="csr")[np.array(singles, int)]
    return sparse.vstack([smooth, spikes], format="csr"), np.array(levels, float)
