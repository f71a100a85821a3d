"""The functions that a model may use along one feature, as plain data.

A saved model holds these whole, so it does not depend on how `atoms` would choose them today.
"""

from collections.abc import Hashable
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property

import numpy as np
from scipy import sparse

from skewlearn._shared.columns import DATES, LABELS, NUMBERS, PLAIN_NUMBER, Format, parse
from skewlearn._shared.compiled import compiled

BATCH_ROWS = 1024  # Bisected in step, within the processor's first cache.


@dataclass(frozen=True, eq=False)
class Axis:
    """The nodes of one feature: some of its values in rising order, or its commonest labels.

    Two more nodes follow them, one for missing values and one for any other label. A function of
    the feature is a table over the nodes, read by linear interpolation.
    """

    values: np.ndarray
    labels: tuple[str, ...] | None
    has_missing: bool
    kind: str = NUMBERS  # What the values are: numbers, or the days of dates or of durations.
    order: tuple[str, ...] = ()  # The labels' own order, if they were ordered categories.

    @property
    def format(self) -> Format:
        """How to read a column for this axis."""
        return Format(self.kind if self.labels is None else LABELS)

    @property
    def n_known(self) -> int:
        """The number of values or labels, which is also the node for missing ones."""
        return len(self.values if self.labels is None else self.labels)

    @property
    def n_nodes(self) -> int:
        return self.n_known + 2

    def locate(self, column: np.ndarray) -> np.ndarray:
        """Each row's position among the nodes: 2.5 is half way from node 2 to node 3."""
        if self.labels is None:
            return _locate_numbers(column, self.values)
        exact: dict[str | None, int] = {label: i for i, label in enumerate((*self.labels, None))}
        for label in set(column) - set(exact):
            exact[label] = self._loose_nodes.get(_loosely(label), self.n_nodes - 1)
        return np.fromiter(map(exact.get, column), float, len(column))

    def nodes_in_order(self, limit: int | None = None) -> np.ndarray:
        """The first known nodes. Ordered categories come in their own order, not by frequency."""
        if not self.order or self.labels is None:
            return np.arange(self.n_known)[:limit]
        places = {label: place for place, label in enumerate(self.order)}
        ranks = [places.get(label, len(places)) for label in self.labels[:limit]]
        return np.argsort(ranks, kind="stable")

    def are_unseen(self, labels: np.ndarray) -> np.ndarray:
        """Which of these labels have no node of their own."""
        return self.locate(labels) == self.n_nodes - 1

    @cached_property
    def _loose_nodes(self) -> dict[Hashable, int]:
        # Backwards, so that of labels that differ only in how they are written, the commonest wins.
        backwards = reversed(list(enumerate(self.labels or ())))
        return {_loosely(label): node for node, label in backwards}


@dataclass(frozen=True, eq=False)
class Basis:
    """The atoms on an axis. A pair's atoms are the products of those of two coarser bases."""

    axis: Axis
    heights: sparse.csr_array  # Of each atom (row) at each node.
    levels: np.ndarray  # Of each atom: bumps of level l are 2^-l apart.
    positions: np.ndarray  # Where on this axis each of the feature's own nodes lies.

    def least_rises(self, table: np.ndarray) -> np.ndarray:
        """The least that a table rises from each of the feature's own values to the next.

        Its first axis has this basis's nodes. The least is over the middle axis, if there is one.
        """
        steps = np.diff(table[: self.axis.n_known].astype(float), axis=0)
        least = steps.min(axis=1) if steps.ndim == 3 else steps
        places = self.positions[:-2]
        return least[places[:-1].astype(int)] * np.diff(places)[:, None]


def _loosely(label: str) -> Hashable:
    """The same for "A" and " a", for "01", 1 and 1.0, for True and 1, and for equal dates."""
    if (moment := parse(label))[0] == DATES:
        return moment
    text = label.strip().casefold()
    text = {"false": "0", "true": "1"}.get(text, text)
    return Decimal(text) if PLAIN_NUMBER.fullmatch(text) else text


def _locate_numbers(column: np.ndarray, values: np.ndarray) -> np.ndarray:
    if not len(values):  # Nothing but missing values was seen.
        return np.zeros(len(column))
    span = 2 ** (len(values) - 1).bit_length()  # The least power of two that covers the values.
    nodes = np.full(span + 1, np.inf)
    nodes[: len(values)], x = values / 2, column / 2  # Halves, whose differences cannot overflow.
    _to_positions(x, nodes, len(values), np.zeros(len(x), np.uint32))
    return x


@compiled
def _to_positions(x: np.ndarray, nodes: np.ndarray, missing: int, left: np.ndarray) -> None:
    """Replace each x by its position. Beyond either end, that is the end's."""
    # Bisect a batch of rows in step: no branch to mispredict, and no row waits for another.
    for first in range(0, len(x), BATCH_ROWS):
        batch, found = x[first : first + BATCH_ROWS], left[first : first + BATCH_ROWS]
        step = (len(nodes) - 1) // 2
        while step:
            for i in range(len(batch)):
                found[i] += step * (nodes[found[i] + np.uint32(step)] <= batch[i])
            step //= 2
    for i, node in enumerate(left):
        share = (x[i] - nodes[node]) / (nodes[node + 1] - nodes[node])
        x[i] = missing if np.isnan(x[i]) else node + (share if share > 0 else 0.0)
