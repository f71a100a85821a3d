"""Lists of terms, held as arrays.

A list of terms is an int32 array with a row for each term: its columns in rising order, padded
with -1. Sorted lists run by order, and within an order as in a dictionary.
"""

import operator
from collections.abc import ItemsView, Iterable, Iterator, Mapping, Sequence, ValuesView
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from skewlearn._numba import compiled
from skewlearn._threads import blocks
from skewlearn._validation.checks import check_number, check_size

Term = tuple[int, ...]

MAX_TERMS = 30_000_000  # About 2.5 GB at the peak of a fit.
MAX_SEARCHED_ORDER = 12  # For the fits that search: one such term has 4,096 subsets.
FEWER_TERMS = (
    "Lower max_order, list the terms you want in terms=, or let SparseFourierRegressor or "
    "FourierLassoCV search for the ones that matter."
)


def count_terms(n_features: int, max_order: int) -> int:
    """The number of terms up to `max_order`, the constant included."""
    total = size = 1
    for k in range(min(max_order, n_features)):
        size = size * (n_features - k) // (k + 1)
        total += size
    return total


def check_order(n_features: int, max_order: int) -> int:
    """`max_order`, capped at the number of features, if its terms fit in memory."""
    check_number("max_order", max_order, whole=True)
    order = min(int(max_order), n_features)
    what = f"terms up to order {order} on {n_features:,} features"
    check_size(count_terms(n_features, order), MAX_TERMS, what, FEWER_TERMS)
    return order


def pad(terms: Iterable[Iterable[int]], n_features: int) -> np.ndarray:
    """Check users' terms and put them in an array, in the order given."""
    try:
        rows = [sorted(map(operator.index, term)) for term in terms]
    except TypeError as error:
        raise ValueError(
            f"A term is a tuple of column numbers, such as (0,) or (2, 5); () is the constant "
            f"({error})."
        ) from None
    padded = np.full((len(rows), max(map(len, rows), default=0)), -1, np.int32)
    for out, row in zip(padded, rows, strict=True):
        if row and (row[0] < 0 or row[-1] >= n_features or len(set(row)) < len(row)):
            raise ValueError(
                f"The term {tuple(row)} is not valid. Use distinct column numbers from 0 to "
                f"{n_features - 1}."
            )
        out[: len(row)] = row
    return padded


def orders(terms: np.ndarray) -> np.ndarray:
    """The number of bits in each term."""
    return sum((column >= 0 for column in terms.T), np.zeros(len(terms), np.int32))


def by_order(terms: np.ndarray) -> list[slice]:
    """Where each order from 0 up lies in a sorted list."""
    starts = [0, *(int(np.count_nonzero(column < 0)) for column in terms.T), len(terms)]
    return [slice(a, b) for a, b in zip(starts, starts[1:], strict=False)]


def stack(*lists: np.ndarray) -> np.ndarray:
    """Several lists of terms as one."""
    width = max(terms.shape[1] for terms in lists)
    return np.vstack(
        [np.pad(t, [(0, 0), (0, width - t.shape[1])], constant_values=-1) for t in lists]
    )


def sorting(terms: np.ndarray) -> np.ndarray:
    """The permutation that sorts a list of terms."""
    return np.lexsort([*terms.T[::-1], orders(terms)])


def collect(terms: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sort terms, adding up the values of equal ones."""
    order = sorting(terms)
    terms = terms[order]
    is_new = np.ones(len(terms), bool)
    is_new[1:] = (terms[1:] != terms[:-1]).any(axis=1)
    return terms[is_new], np.add.reduceat(values[order], np.flatnonzero(is_new))


def tidy(terms: np.ndarray) -> np.ndarray:
    """Terms, along the last axis, with their columns rising and their padding last."""
    return np.sort(terms.view(np.uint32)).view(np.int32)  # Unsigned, -1 is the largest number.


def subset_masks(k: int) -> np.ndarray:
    """Which of k bits each of the 2^k subsets holds, in binary order with the first bit highest."""
    return (np.arange(2**k)[:, None] >> np.arange(k)[::-1] & 1).astype(bool)


def subsets(terms: np.ndarray) -> np.ndarray:
    """For each term of one order, each subset in binary order, with gaps for `tidy` to close."""
    return np.where(subset_masks(terms.shape[1]), terms[:, None], -1)


def products(terms: np.ndarray, factor: Any) -> np.ndarray:
    """For each term, the product of `factor` (one number, or one a bit) over its bits."""
    factors = np.asarray(factor)[terms] if np.ndim(factor) else factor
    return np.where(terms >= 0, factors, 1.0).prod(axis=1)


def substitute(
    terms: np.ndarray, values: np.ndarray, offset: Any, factor: Any
) -> tuple[np.ndarray, np.ndarray]:
    """Expand a polynomial again after replacing each v_l by offset_l + factor_l * v_l.

    The result lists every subset of every term, sorted. `offset` and `factor` are each one
    number, or one for each bit.
    """
    size = "subsets of these terms", "Drop the terms of highest order."
    check_size(2 ** int(orders(terms).max(initial=0)), MAX_TERMS, *size)
    terms, values = collect(terms, values)
    # From the last place to the first, so that equal terms are equally far along and can merge.
    for place in reversed(range(terms.shape[1])):
        has = terms[:, place] >= 0
        check_size(len(terms) + int(has.sum()), MAX_TERMS, *size)
        shorter = np.delete(terms[has], place, axis=1)
        left = values[has] * products(terms[has, place : place + 1], offset)
        terms, values = collect(stack(terms, shorter), np.concatenate([values, left]))
    return terms, values * products(terms, factor)


def table_places(terms: np.ndarray, n_features: int) -> np.ndarray:
    """Each term's place in a table of coefficients."""
    value = np.append(2 ** np.arange(n_features)[::-1], 0)
    return sum((value[column] for column in terms.T), np.zeros(len(terms), int))


def all_terms(n_features: int, max_order: int) -> np.ndarray:
    """The sorted list of every term up to `max_order`."""
    order = check_order(n_features, max_order)
    terms = np.full((count_terms(n_features, order), order), -1, np.int32)
    _extend_each(terms, n_features)
    return terms


@compiled
def _extend_each(terms: np.ndarray, n_features: int) -> None:
    # Extending each term in turn by every later column visits them in sorted order.
    parent, child = 0, 1
    while child < len(terms):
        k = 0
        while terms[parent, k] >= 0:
            k += 1
        for column in range(terms[parent, k - 1] + 1 if k else 0, n_features):
            for place in range(k):
                terms[child, place] = terms[parent, place]
            terms[child, k] = column
            child += 1
        parent += 1


def find(terms: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """The position of each query in a sorted list, or -1."""
    found = np.full(len(queries), -1)
    _bisect(terms, np.ascontiguousarray(queries), found)
    return found


@compiled
def _bisect(terms: np.ndarray, queries: np.ndarray, found: np.ndarray) -> None:
    width = terms.shape[1]
    for q in range(len(queries)):
        k = 0
        while k < queries.shape[1] and queries[q, k] >= 0:
            k += 1
        low, high = 0, len(terms) if k <= width else 0
        while low < high:
            middle = (low + high) // 2
            # Compare the orders first, and then the columns in turn.
            difference = int(k < width and terms[middle, k] >= 0)
            if k and terms[middle, k - 1] < 0:
                difference = -1
            for place in range(k):
                difference = difference or terms[middle, place] - queries[q, place]
            if difference == 0:
                found[q] = middle
                break
            low, high = (middle + 1, high) if difference < 0 else (low, middle)


@dataclass(frozen=True, eq=False, repr=False)
class Terms(Sequence[Term]):
    """A sorted list of terms that reads as tuples, though it may hold millions."""

    array: np.ndarray

    def __len__(self) -> int:
        return len(self.array)

    def __getitem__(self, position: Any) -> Any:
        if isinstance(position, slice):
            return list(Terms(self.array[position]))
        return tuple(column for column in self.array[position].tolist() if column >= 0)

    def __iter__(self) -> Iterator[Term]:
        for block in blocks(len(self), 4096):  # One list of them all could take gigabytes.
            for row in self.array[block].tolist():
                yield tuple(column for column in row if column >= 0)

    def __contains__(self, term: Any) -> bool:
        return self.position(term) >= 0

    def __eq__(self, other: Any) -> bool:
        return isinstance(other, Sequence) and len(other) == len(self) and list(self) == list(other)

    def __repr__(self) -> str:
        more = f" and {len(self) - 5:,} more" if len(self) > 5 else ""
        return f"{self[:5]}{more}"

    def position(self, term: Any) -> int:
        """Where `term` is, or -1."""
        try:
            return int(find(self.array, pad([term], 2**31))[0])
        except ValueError:
            return -1


class TermArrays(NamedTuple):
    """A sorted list of terms with their values, and any standard errors: a spectrum's contents."""

    terms: np.ndarray
    values: np.ndarray
    stderr: np.ndarray | None = None


class TermMap(Mapping[Term, float]):
    """A read-only mapping from the terms of a sorted list to the numbers in an array."""

    def __init__(self, arrays: TermArrays) -> None:
        self.arrays = arrays

    def __getitem__(self, term: Term) -> float:
        position = Terms(self.arrays.terms).position(term)
        if position < 0:
            raise KeyError(term)
        return float(self.arrays.values[position])

    def __iter__(self) -> Iterator[Term]:
        return iter(Terms(self.arrays.terms))

    def __len__(self) -> int:
        return len(self.arrays.values)

    def items(self) -> ItemsView[Term, float]:
        return _Items(self)

    def values(self) -> ValuesView[float]:
        return _Values(self)

    def __repr__(self) -> str:
        shown = zip(self, self.arrays.values[:8], strict=False)
        more = f", ... {len(self) - 8:,} more" if len(self) > 8 else ""
        return "{" + ", ".join(f"{term}: {value:.6g}" for term, value in shown) + more + "}"


# Mapping's own views would search for each term in turn.
class _Values(ValuesView[float]):
    _mapping: TermMap

    def __iter__(self) -> Iterator[float]:
        return map(float, self._mapping.arrays.values)


class _Items(ItemsView[Term, float]):
    _mapping: TermMap

    def __iter__(self) -> Iterator[tuple[Term, float]]:
        return zip(self._mapping, self._mapping.values(), strict=True)
