"""A spectrum as a decision tree.

Fixing a bit turns each term that has it into a shorter one, with its sign flipped if the bit is 1.
So each node holds a smaller spectrum, whose constant is its mean. The tree grows a level at a time
until only constants are left.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from skewlearn._validation.checks import check_size
from skewlearn.walsh.bits import check_like
from skewlearn.walsh.terms import collect, tidy

MAX_NODES = 2**18  # Far more than anyone can read. A large spectrum may have two for each term.
CANCELLED = 1e-13  # Relative to the largest coefficient: rounding, where two terms cancel.


@dataclass(frozen=True, eq=False, repr=False)
class DecisionTree:
    """A tree on bits, from `Spectrum.to_tree`. Printing it shows its rules.

    Attributes
    ----------
    feature : ndarray
        The bit that each node tests; -1 at a leaf. Node 0 is the root.
    child : ndarray
        Where a node sends a 0. It sends a 1 to the node after that.
    value : ndarray
        The mean of f over the part of the cube that reaches each node.
    depth : int
    """

    feature: np.ndarray
    child: np.ndarray
    value: np.ndarray
    depth: int
    n_features: int
    feature_names: tuple[str, ...] | None

    @property
    def n_leaves(self) -> int:
        """The number of leaves."""
        return int(np.sum(self.feature < 0))

    def predict(self, X: Any) -> np.ndarray:
        """The value of the leaf that each row reaches."""
        bits = check_like(X, self.n_features, self.feature_names)
        at = np.zeros(bits.shape[0], int)
        while len(rows := np.flatnonzero(self.feature[at] >= 0)):
            at[rows] = self.child[at[rows]] + (bits[rows, self.feature[at[rows]]] != 0)
        return self.value[at]

    def __repr__(self) -> str:
        return f"<DecisionTree of depth {self.depth} with {self.n_leaves:,} leaves>"

    def __str__(self) -> str:
        lines, waiting = [], [(0, -1, "always")]
        while waiting:
            node, depth, test = waiting.pop()
            bit = self.feature[node]
            if bit < 0:
                lines.append(f"{'    ' * depth}{test}: {self.value[node]:.6g}")
            else:
                if node:  # No test leads to the root.
                    lines.append(f"{'    ' * depth}{test}:")
                name = self.feature_names[bit] if self.feature_names else f"x{bit}"
                waiting += [(self.child[node] + x, depth + 1, f"{name} = {x}") for x in (1, 0)]
        return "\n".join(lines)


def grow(
    terms: np.ndarray, values: np.ndarray, max_depth: int | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    """A `DecisionTree`'s `feature`, `child`, `value` and `depth`."""
    unit = np.abs(values).max(initial=0) or 1.0
    owners, values = np.zeros(len(terms), np.int32), values / unit  # Each term's node in its level.
    limit, n_nodes, n_done = max(MAX_NODES, 2 * len(terms)), 1, 0
    levels: list[tuple[np.ndarray, ...]] = []
    remedy = "Pass max_depth=, or drop the small terms."
    while n_nodes:
        check_size(max(n_done + n_nodes, len(terms)), limit, "nodes or terms in this tree", remedy)
        is_constant = (terms < 0).all(axis=1)
        means = np.bincount(owners[is_constant], values[is_constant], n_nodes) * unit
        bits = np.full(n_nodes, -1)
        if len(levels) != max_depth:
            nodes, chosen = _choose_bits(owners, terms, values, exact=max_depth is None)
            bits[nodes] = chosen
        first_child = 2 * np.cumsum(bits >= 0) - 2
        n_done += n_nodes
        levels.append((bits, np.where(bits >= 0, n_done + first_child, -1), means))

        goes_on = bits[owners] >= 0
        owners, terms, values = owners[goes_on], terms[goes_on], values[goes_on]
        owners, terms, values = _split(first_child[owners], bits[owners], terms, values)
        n_nodes = 2 * int(np.sum(bits >= 0))
    feature, child, value = map(np.concatenate, zip(*levels, strict=True))
    return feature, child, value, len(levels) - 1


def _split(
    first_child: np.ndarray, bit: np.ndarray, terms: np.ndarray, values: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Hand each term to both children of its node, less the node's bit, and merge equal ones."""
    has_bit = terms == bit[:, None]
    shorter = tidy(np.where(has_bit, -1, terms))
    owned = np.vstack([np.c_[first_child + side, shorter] for side in (0, 1)]).astype(np.int32)
    owned, values = collect(
        owned, np.append(values, np.where(has_bit.any(axis=1), -values, values))
    )
    is_left = abs(values) > CANCELLED
    return owned[is_left, 0], owned[is_left, 1:], values[is_left]


def _choose_bits(
    owners: np.ndarray, terms: np.ndarray, values: np.ndarray, exact: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The nodes that are not constant, and the bit for each to test.

    The bit in most terms keeps an exact tree small. A cut tree wants most variance.
    """
    term, place = np.nonzero((terms >= 0) & (values != 0)[:, None])
    keys = owners[term].astype(np.int64) << 32 | terms[term, place]
    keys, inverse, counts = np.unique(keys, return_inverse=True, return_counts=True)
    nodes, bits = np.divmod(keys, 2**32)
    # A term of order k needs k splits before it shows, so it counts for less.
    contributions = values[term] ** 2 / np.bincount(term)[term] ** 2
    variances = np.bincount(inverse, contributions).round(12)  # So the lower bit wins a tie.
    order = np.lexsort([-bits, variances, counts * exact, nodes])
    best = order[np.diff(nodes[order], append=-1) != 0]
    return nodes[best], bits[best]
