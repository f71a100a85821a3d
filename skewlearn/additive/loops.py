"""The compiled loops: from rows to tables, from tables to atoms, and back.

A term's rows are first added into a table with a cell for each node, or pair of nodes. From then
on the work does not depend on the number of rows: an atom's sum against the gradient is its
heights times that table.

Every array has a column for each *lane*, that is for each model being fitted, so one vector
instruction serves them all. A table is flat: nodes (a, b) are cell a * (nodes of b's axis) + b.
A single feature is a pair whose first axis has one node.
"""

from typing import Any

import numpy as np

from skewlearn._numba import compiled, on_vectors, subroutine

LANES = 8  # One model on all the rows, and one for each inner fold.
TINY = 1e-30  # Turns 0 / 0 into 0, in single precision too.

# The rows' positions on each axis, and the second's number of nodes. One feature has no first.
Positions = tuple[np.ndarray, np.ndarray, int]
# Each atom covers one run of nodes: where its heights start, its first node, and all the heights.
# Last comes the number of nodes. A term has such atoms on each of its two axes.
Runs = tuple[np.ndarray, np.ndarray, np.ndarray, int]
Sides = tuple[Runs, Runs]


@compiled
def tabulate(positions: Positions, g: np.ndarray, h: Any, F: Any, table: np.ndarray) -> None:
    """Share each row's g, or g + h F, among the cells around it: the transpose of `look_up`."""
    first, second, width = positions
    value, height = _zeros(1, table), len(table) // width
    for row in range(len(second)):
        if h is None:
            _set(value, 0, g, row)
        else:
            _set_plus_product(value, 0, g, h, F, row)
        cell, right = _between(second[row], width, table)
        if len(first):
            node, down = _between(first[row], height, table)
            _spread_four(table, cell + node * width, width, value, 0, down, right)
        else:
            _spread_two(table, cell, value, 0, right)


@compiled
def look_up(positions: Positions, table: np.ndarray, F: np.ndarray) -> None:
    """Add to each row the table, interpolated at its position."""
    first, second, width = positions
    height = len(table) // width
    for row in range(len(second)):
        cell, right = _between(second[row], width, table)
        if len(first):
            node, down = _between(first[row], height, table)
            _gather_four(F, row, table, cell + node * width, width, down, right)
        else:
            _gather_two(F, row, table, cell, right)


@compiled
def to_atoms(table: np.ndarray, atoms: np.ndarray, sides: Sides) -> np.ndarray:
    """The sums of these atoms, in rising order, against a table. It takes one axis at a time."""
    first, second = sides
    n_second, width = len(second[1]), second[3]
    sums, along, a = _zeros(len(atoms), table), _zeros(width, table), -1
    for at, atom in enumerate(atoms):
        if atom >= (a + 1) * n_second:
            a = atom // n_second
            _clear(along)
            _sum_run(along, 0, table, width, first, a)
        _sum_run(sums, at, along, 1, second, atom - a * n_second)
    return sums


@compiled
def to_cells(amplitudes: np.ndarray, atoms: np.ndarray, sides: Sides) -> np.ndarray:
    """The table that these atoms make. This is the transpose of `to_atoms`."""
    first, second = sides
    n_second, width = len(second[1]), second[3]
    table, along = _zeros(first[3] * width, amplitudes), _zeros(width, amplitudes)
    for at, atom in enumerate(atoms):
        a = atom // n_second
        _spread_run(along, 1, amplitudes, at, second, atom - a * n_second)
        if at + 1 == len(atoms) or atoms[at + 1] >= (a + 1) * n_second:
            _spread_run(table, width, along, 0, first, a)
            _clear(along)
    return table


@compiled
def boost(
    G: np.ndarray,
    H: np.ndarray,
    to_step: np.ndarray,
    cutoffs: np.ndarray,
    atoms: np.ndarray,
    sides: Sides,
    amplitudes: np.ndarray,
    threshold: float,
    ridge: float,
) -> np.ndarray:
    """One step of boosting for a term whose tables of gradient and curvature are G and H.

    Each centred atom's sum against G is soft-thresholded at `threshold * cutoffs`, and multiplied
    by `to_step`. Atoms overlap, so a line search then scales the sum of those steps.

    They are added to the `amplitudes`, whose last is the constant that centres them. Returns the
    change in the term's table, which is empty if no atom is over the threshold.
    """
    weight, mean = _total(H), _total(G)
    _divide(mean, weight)
    for cell in range(len(G)):
        _subtract_product(G, cell, H, cell, mean, 0)
    sums = to_atoms(G, atoms, sides)
    excess, limits, level = sums.ravel(), cutoffs.ravel(), np.float32(threshold)
    for i in range(len(excess)):
        excess[i] -= min(max(excess[i], -level * limits[i]), level * limits[i])

    moved, steps, n_moved = np.empty_like(atoms), np.empty_like(sums), 0
    length, curvature, centre = _zeros(1, G), _zeros(1, G), _zeros(1, G)
    for at in range(len(atoms)):
        is_over = False
        for lane in range(LANES):
            is_over |= sums[at, lane] != 0
        if is_over:
            _set_product(steps, n_moved, sums, to_step, at)
            _subtract_product(length, 0, steps, n_moved, sums, at)
            _add_product(curvature, 0, steps, n_moved, steps, n_moved)
            moved[n_moved] = atoms[at]
            n_moved += 1
    if not n_moved:
        return _zeros(0, G)

    change = to_cells(steps, moved[:n_moved], sides)
    for cell in range(len(change)):
        _subtract_product(centre, 0, change, cell, H, cell)
    _divide(centre, weight)
    for lane in range(LANES):
        curvature[0, lane] *= ridge
    for cell in range(len(change)):
        _shift_and_square(change, cell, centre, 0, H, curvature)
    _divide(length, curvature)

    for cell in range(len(change)):
        _scale(change, cell, length, 0)
    for at in range(n_moved):
        for lane in range(LANES):
            amplitudes[moved[at], lane] += steps[at, lane] * length[0, lane]
    for lane in range(LANES):
        amplitudes[-1, lane] += centre[0, lane] * length[0, lane]
    return change


@compiled
def dense(runs: Runs, atoms: np.ndarray) -> np.ndarray:
    """These atoms' heights, with a row for each node."""
    starts, first_nodes, heights, n_nodes = runs
    out = np.zeros((n_nodes, len(atoms)))
    for column, atom in enumerate(atoms):
        for node in range(starts[atom + 1] - starts[atom]):
            out[first_nodes[atom] + node, column] = heights[starts[atom] + node]
    return out


@compiled
def products(
    first: np.ndarray, second: np.ndarray, A: np.ndarray, B: np.ndarray, start: int, out: np.ndarray
) -> None:
    """Fill columns from `start` on with the heights A times B, interpolated at each row."""
    for row in range(len(second)):
        j, right = _between(second[row], len(B), B)
        own = out[row, start:]
        for k in range(B.shape[1]):
            own[k] = B[j, k] + right * (B[j + 1, k] - B[j, k])
        if len(first):
            i, down = _between(first[row], len(A), A)
            for k in range(B.shape[1]):
                own[k] *= A[i, k] + down * (A[i + 1, k] - A[i, k])


@subroutine(inline="always")
def _between(position: float, n_nodes: int, like: np.ndarray) -> tuple[int, Any]:
    """The node before a position, which is never the last, and the way from it to the next."""
    node = min(int(position), n_nodes - 2)
    return node, like.dtype.type(position - node)


@subroutine(inline="always")
def _sum_run(out: np.ndarray, to: int, table: np.ndarray, width: int, runs: Runs, k: int) -> None:
    """Add to `out`, from `to` on, the table's rows of `width` cells times atom k's heights."""
    starts, first_nodes, heights, _ = runs
    start, end = starts[k], starts[k + 1]
    last_few, shift = end - (end - start) % 4, first_nodes[k] - start
    for at in range(start, last_few, 4):  # Four rows at once, since writing the sum is slow.
        cell = (at + shift) * width
        for column in range(width):
            _add_four_products(out, to + column, table, cell + column, width, heights, at)
    for at in range(last_few, end):
        for column in range(width):
            _add_product(out, to + column, table, (at + shift) * width + column, heights, at)


@subroutine(inline="always")
def _spread_run(
    table: np.ndarray, width: int, row: np.ndarray, at: int, runs: Runs, k: int
) -> None:
    """The reverse of `_sum_run`: add `row`, from `at` on, to each of the rows under atom k."""
    starts, first_nodes, heights, _ = runs
    for node in range(starts[k + 1] - starts[k]):
        cell = (first_nodes[k] + node) * width
        for column in range(width):
            _add_product(table, cell + column, row, at + column, heights, starts[k] + node)


# Arithmetic on arrays with a column for each lane. NumPy's own would take seconds to compile.


@subroutine()
def _zeros(length: int, like: np.ndarray) -> np.ndarray:
    return np.zeros((length, LANES), like.dtype)


@subroutine()
def _total(a: np.ndarray) -> np.ndarray:
    total = _zeros(1, a)
    for i in range(len(a)):
        _add(total, 0, a, i)
    return total


@subroutine()
def _divide(a: np.ndarray, b: np.ndarray) -> None:
    for lane in range(LANES):
        a[0, lane] /= b[0, lane] + TINY


@subroutine(inline="always")
def _clear(a: np.ndarray) -> None:
    for i in range(len(a)):
        for lane in range(LANES):
            a[i, lane] = 0


@on_vectors(LANES)
def _add(out: Any, i: Any, a: Any, j: Any) -> None:
    out[i] += a[j]


@on_vectors(LANES)
def _scale(out: Any, i: Any, a: Any, j: Any) -> None:
    out[i] *= a[j]


@on_vectors(LANES)
def _add_product(out: Any, i: Any, a: Any, j: Any, b: Any, k: Any) -> None:
    out[i] += a[j] * b[k]


@on_vectors(LANES)
def _subtract_product(out: Any, i: Any, a: Any, j: Any, b: Any, k: Any) -> None:
    out[i] -= a[j] * b[k]


@on_vectors(LANES)
def _add_four_products(out: Any, i: Any, a: Any, j: Any, stride: Any, b: Any, k: Any) -> None:
    near = a[j] * b[k] + a[j + stride] * b[k + 1]
    far = a[j + stride * 2] * b[k + 2] + a[j + stride * 3] * b[k + 3]
    out[i] += near + far


@on_vectors(LANES)
def _shift_and_square(out: Any, i: Any, shift: Any, j: Any, weights: Any, total: Any) -> None:
    out[i] += shift[j]
    total[j] += out[i] * out[i] * weights[i]


@on_vectors(LANES)
def _set(out: Any, i: Any, a: Any, j: Any) -> None:
    out[i] = a[j]


@on_vectors(LANES)
def _set_product(out: Any, i: Any, a: Any, b: Any, j: Any) -> None:
    out[i] = a[j] * b[j]


@on_vectors(LANES)
def _set_plus_product(out: Any, i: Any, a: Any, b: Any, c: Any, j: Any) -> None:
    out[i] = a[j] + b[j] * c[j]


@on_vectors(LANES)
def _spread_two(table: Any, cell: Any, value: Any, i: Any, right: Any) -> None:
    _share(table, cell, value[i], right)


@on_vectors(LANES)
def _spread_four(
    table: Any, cell: Any, width: Any, value: Any, i: Any, down: Any, right: Any
) -> None:
    whole = value[i]
    _share(table, cell, whole - whole * down, right)
    _share(table, cell + width, whole * down, right)


def _share(table: Any, cell: Any, value: Any, right: Any) -> None:
    table[cell] += value - value * right
    table[cell + 1] += value * right


@on_vectors(LANES)
def _gather_two(out: Any, row: Any, table: Any, cell: Any, right: Any) -> None:
    out[row] += table[cell] + (table[cell + 1] - table[cell]) * right


@on_vectors(LANES)
def _gather_four(
    out: Any, row: Any, table: Any, cell: Any, width: Any, down: Any, right: Any
) -> None:
    near, far = (table[i] + (table[i + 1] - table[i]) * right for i in (cell, cell + width))
    out[row] += near + (far - near) * down
