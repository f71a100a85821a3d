"""Decision trees on bits as exact spectra, and spectra as trees.

A tree is its mean over the cube plus, for each split on a bit l, the product of psi_l, half the
difference between the two sides' means, and (1 +- psi_m) / 2 for each bit m on the way there.
Multiplied out, a split at depth d gives 2^d terms.

Conversely, fixing a bit turns each term that has it into a shorter one, with its sign flipped if
the bit is 1. So each node holds a smaller spectrum, whose constant is its mean. The tree grows a
level at a time until only constants are left.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import check_is_fitted

from skewlearn._threads import blocks
from skewlearn._validation.checks import check_size
from skewlearn.walsh import terms as lists
from skewlearn.walsh.bits import check_like
from skewlearn.walsh.terms import collect, tidy
from skewlearn.walsh.transform import walsh_transform

MAX_PRODUCTS = 20_000_000  # Terms before merging: a few GB at the peak.
MAX_TABLE_BITS = 20  # On no more, a table of the whole cube is small, however deep the trees.
TERM_COST = 8  # Sorting one term costs about as much as filling so many places in a table.
BLOCK_TERMS = 2**18  # Multiplied out at a time.

MAX_NODES = 2**18  # Far more than anyone can read. A large spectrum may have two for each term.
CANCELLED = 1e-13  # Relative to the largest coefficient: rounding, where two terms cancel.


class TreeArrays(NamedTuple):
    """One tree. A leaf has `left` <= 0, and every child comes after its parent."""

    feature: np.ndarray
    threshold: np.ndarray
    left: np.ndarray
    right: np.ndarray
    value: np.ndarray


class Level(NamedTuple):
    """The nodes at one depth, with the bits tested on the way to each and their values."""

    nodes: np.ndarray
    bits: np.ndarray
    sides: np.ndarray

    def splits(self, tree: TreeArrays) -> "Level":
        """Those that are not leaves."""
        is_split = tree.left[self.nodes] > 0
        return Level(*(field[is_split] for field in self))


def spectrum_of_trees(model: Any) -> tuple[np.ndarray, np.ndarray]:
    """The sorted terms and coefficients of a tree or an ensemble."""
    constant, trees = _read(model)
    n = model.n_features_in_
    walks, n_terms = [], 0
    for tree in trees:
        levels = list(_levels(tree))
        walks.append((tree, levels))
        for depth, children in enumerate(levels[1:]):
            n_terms += len(children.nodes) // 2 * 2**depth
        if n > MAX_TABLE_BITS:
            remedy = "Each level doubles them: limit the trees' max_depth, to 8 or so."
            check_size(n_terms, MAX_PRODUCTS, "terms in these trees", remedy)
    if n <= MAX_TABLE_BITS and TERM_COST * n_terms > 2**n * len(trees):
        table = np.zeros((2,) * n)
        for walk in walks:
            _add_leaves(table, *walk)
        terms = lists.all_terms(n, n)
        return terms, walsh_transform(constant + table.ravel())[lists.table_places(terms, n)]
    start = np.zeros((1, 0), np.int32), np.array([constant])
    return _merged([start, *(_merged(list(_multiply_out(*walk))) for walk in walks)])


def _merged(parts: list[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    terms, values = zip(*parts, strict=True)
    return lists.collect(lists.stack(*terms), np.concatenate(values))


def _levels(tree: TreeArrays) -> Iterator[Level]:
    level = Level(np.zeros(1, int), np.zeros((1, 0), np.int32), np.zeros((1, 0), np.int8))
    while len(level.nodes):
        yield level
        nodes, bits, sides = level.splits(tree)
        bit, cut = tree.feature[nodes, None].astype(np.int32), tree.threshold[nodes]
        is_strange = (cut <= 0) | ~(cut < 1) | (bits == bit).any(axis=1)
        if is_strange.any():
            raise ValueError(
                f"A tree splits column {bit[is_strange][0, 0]} at {cut[is_strange][0]:g}, so it "
                "was not fitted to bits. Fit it to columns of 0 and 1, with no missing values."
            )
        children = np.concatenate([tree.left[nodes], tree.right[nodes]])
        side = np.repeat(np.array([0, 1], np.int8), len(nodes))
        bits = np.tile(np.hstack([bits, bit]), (2, 1))
        level = Level(children, bits, np.c_[np.tile(sides, (2, 1)), side])


def _multiply_out(tree: TreeArrays, levels: list[Level]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each split's terms, from the deepest up, and last the tree's mean."""
    mean = tree.value.astype(float)
    for depth in reversed(range(len(levels) - 1)):
        nodes, bits, sides = levels[depth].splits(tree)
        left, right = mean[tree.left[nodes]], mean[tree.right[nodes]]
        mean[nodes] = (left + right) / 2
        masks = lists.subset_masks(depth)
        for part in blocks(len(nodes), BLOCK_TERMS >> depth):
            terms = np.empty((len(nodes[part]), len(masks), depth + 1), np.int32)
            terms[:, :, :-1] = lists.subsets(bits[part])
            terms[:, :, -1] = tree.feature[nodes[part], None]
            signs = 1 - 2 * (sides[part] @ masks.T & 1)
            values = (left - right)[part, None] / 2 ** (depth + 1) * signs
            yield lists.tidy(terms).reshape(-1, depth + 1), values.ravel()
    yield np.zeros((1, 0), np.int32), mean[:1]


def _add_leaves(table: np.ndarray, tree: TreeArrays, levels: list[Level]) -> None:
    for nodes, bits, sides in levels:
        for leaf in np.flatnonzero(tree.left[nodes] <= 0):
            fixed = dict(zip(bits[leaf].tolist(), sides[leaf].tolist(), strict=True))
            reached = tuple(fixed.get(bit, slice(None)) for bit in range(table.ndim))
            table[reached] += tree.value[nodes[leaf]]


def _read(model: Any) -> tuple[float, list[TreeArrays]]:
    """A constant and some trees that add up to the model."""
    from sklearn import dummy, ensemble, tree

    def nodes(one: Any, weight: float) -> TreeArrays:
        t = one.tree_
        if t.n_outputs > 1:
            raise ValueError("This model has several outputs. Fit one model to each.")
        values = t.value[:, 0, 0] * weight
        return TreeArrays(t.feature, t.threshold, t.children_left, t.children_right, values)

    forests = ensemble.RandomForestRegressor, ensemble.ExtraTreesRegressor
    boosters = ensemble.GradientBoostingRegressor, ensemble.HistGradientBoostingRegressor
    kinds = tree.DecisionTreeRegressor, *forests, *boosters
    if not isinstance(model, kinds):
        raise TypeError(
            f"from_trees cannot read a {type(model).__name__}. Use one of "
            f"{', '.join(kind.__name__ for kind in kinds)}; for two classes, fit it to a 0/1 y."
        )
    check_is_fitted(model)
    if isinstance(model, tree.DecisionTreeRegressor):
        return 0.0, [nodes(model, 1)]
    if isinstance(model, forests):
        return 0.0, [nodes(one, 1 / len(model.estimators_)) for one in model.estimators_]
    if isinstance(model, ensemble.GradientBoostingRegressor):
        if model.init_ != "zero" and not isinstance(model.init_, dummy.DummyRegressor):
            raise ValueError("This booster starts from another model. Fit it with init=None.")
        start = np.ravel(getattr(model.init_, "constant_", 0))[0]
        return float(start), [nodes(one, model.learning_rate) for one in model.estimators_[:, 0]]
    if model.loss in ("poisson", "gamma") or np.any(model.is_categorical_):
        raise ValueError(
            "This booster has a log link or categorical columns, so it is not a sum of trees on "
            "bits. Fit it with loss='squared_error' and categorical_features=None."
        )
    fields = "feature_idx", "num_threshold", "left", "right", "value"
    # scikit-learn has no public view of these trees.
    trees = [TreeArrays(*(one.nodes[field] for field in fields)) for (one,) in model._predictors]
    return float(model._baseline_prediction.item()), trees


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
