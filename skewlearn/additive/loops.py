"""The booster's compiled loops: from rows to tables, from tables to atoms, and back.

A term's rows are first added into a table with a cell for each node, or pair of nodes. From then
on the work does not depend on the number of rows: an atom's sum against the gradient is its
heights times that table.

Every array has a float32 column for each *lane*, that is for each model being fitted, so one vector
instruction serves them all. A table is flat: nodes (a, b) are cell a * (nodes of b's axis) + b.
"""

from typing import Any

import numpy as np
from scipy import sparse

from skewlearn._numba import compiled, on_vectors, subroutine

# One model on all rows, and one for each inner fold. Any number from 3 works, but eight float32s
# fill a 256-bit register, so seven folds cost no more than two.
LANES = 8
LEVEL_FACTOR = 1.5  # A significant atom admits somewhat finer ones. Lines admit none.
N_PARTIAL_SUMS = 4  # Kept apart in a long sum, so that no addition waits for the one before.
# These turn 0 / 0 into 0 in a lane that has no weight, or that takes no step.
NO_WEIGHT, NO_CURVATURE = np.float32(1e-20), np.float32(1e-30)

# Each atom covers one run of nodes: where its heights start, its first node, and all the heights.
# Last comes the number of nodes. A term has such atoms on each of two axes.
Runs = tuple[np.ndarray, np.ndarray, np.ndarray, int]
Sides = tuple[Runs, Runs]


def as_runs(heights: sparse.csr_array) -> Runs:
    """Atoms in the one form that the loops are compiled for."""
    atoms, nodes = heights.tocoo().coords
    n_atoms, n_nodes = heights.shape
    first, last = np.full(n_atoms, n_nodes), np.full(n_atoms, -1)
    np.minimum.at(first, atoms, nodes)
    np.maximum.at(last, atoms, nodes)
    starts = np.append(0, np.cumsum(np.maximum(last + 1 - first, 0)))
    values = np.zeros(starts[-1], np.float32)
    values[starts[atoms] + nodes - first[atoms]] = heights.data
    return starts.astype(np.int64), first.astype(np.int64), values, n_nodes


@compiled
def tabulate(cells: np.ndarray, per_row: np.ndarray, table: np.ndarray) -> None:
    """Add each row to its cell."""
    for row, cell in enumerate(cells):
        _add(table, cell, per_row, row)


@compiled
def look_up(cells: np.ndarray, table: np.ndarray, per_row: np.ndarray) -> None:
    """Add its cell to each row."""
    for row, cell in enumerate(cells):
        _add(per_row, row, table, cell)


@compiled
def measure_atoms(
    H: np.ndarray, heights: Sides, squared_heights: Sides, priors: np.ndarray, ridge: float
) -> tuple[np.ndarray, np.ndarray]:
    """For each atom, 1 / (ridge + G) and sqrt(prior / (ridge + G)).

    G is the atom's sum of squares about its mean, weighted by the table of curvature H. The first
    turns an atom's sum against the gradient into its Newton step, and the second into its score.
    """
    sums, squares = _to_atoms(H, heights), _to_atoms(H, squared_heights)
    per_weight = _minus_one_over(_total(H))
    to_step, to_score = _zeros(len(priors)), _zeros(len(priors))
    for atom in range(len(priors)):
        _centre_square(squares, atom, sums, per_weight, 0)
        _add(to_score, atom, priors, atom)
    squares, steps, scores = squares.ravel(), to_step.ravel(), to_score.ravel()
    for i in range(len(squares)):
        steps[i] = np.float32(1) / (max(squares[i], np.float32(0)) + np.float32(ridge))
        scores[i] = np.sqrt(steps[i] * scores[i])
    return to_step, to_score


@compiled
def visit(
    cells: np.ndarray,
    F: np.ndarray,
    g: np.ndarray,
    h: np.ndarray,
    table: np.ndarray,
    outside_G: np.ndarray,
    outside_H: np.ndarray,
    H: np.ndarray,
    to_step: np.ndarray,
    to_score: np.ndarray,
    heights: Sides,
    levels: np.ndarray,
    critical_scores: np.ndarray,
    max_level: np.ndarray,
    noise: float,
    threshold: float,
    ridge: float,
) -> tuple[float, float, np.ndarray, np.ndarray]:
    """Boost one term: add the atoms whose scores are over the threshold, by as much as they are.

    Atoms overlap, so a line search scales their sum. This updates the rows' scores F and gradients
    g, given their curvatures h, and the term's `table`. Unless they are empty, `outside_G` and
    `outside_H` are tables of gradient and curvature for rows not in memory, and the first is
    updated too. `_choose` explains the term's `max_level`.

    Returns the top score, the decrease in the loss, and the atoms that moved with their mean
    amplitudes over the lanes. The constant counts as one more atom, after the others.
    """
    # Tabulate the gradient. Fitting a constant first is the same as centring every atom.
    G = _zeros(len(H))
    for cell in range(len(outside_G)):
        _add(G, cell, outside_G, cell)
    for row, cell in enumerate(cells):
        _add(G, cell, g, row)
    per_weight = _minus_one_over(_total(H))
    constant = _times(_total(G), per_weight)
    for cell in range(len(G)):
        _add_product(G, cell, H, cell, constant, 0)

    # Score the atoms, and give the chosen ones their own Newton steps.
    sums = _to_atoms(G, heights)
    top, atoms = _atoms_over(sums.ravel(), to_score.ravel(), threshold)
    atoms, excess = _choose(
        atoms, sums, to_score, levels, critical_scores, max_level, noise, threshold
    )
    if not len(atoms):
        return top, 0.0, atoms, np.zeros(0, np.float32)
    steps = _zeros(len(atoms))
    for at, atom in enumerate(atoms):
        _add_product(steps, at, excess, at, to_step, atom)

    # Centre the sum of those steps, and find how far along it the loss is least.
    change = to_cells(atoms, steps, heights)
    centre = _times(_dot(change, H), per_weight)
    curvature = _zeros(1)
    for cell in range(len(change)):
        _add(change, cell, centre, 0)
        _add_weighted_square(curvature, 0, change, H, cell)
    slope, size, length, decrease = _dot(steps, excess), _dot(steps, steps), _zeros(1), 0.0
    for lane in range(LANES):
        penalised = curvature[0, lane] + np.float32(ridge) * size[0, lane]
        length[0, lane] = -slope[0, lane] / (penalised + NO_CURVATURE)
        decrease -= length[0, lane] * slope[0, lane] / (2 * LANES)

    # Take the step, and record it.
    for cell in range(len(change)):
        _scale_and_shift(change, cell, length, constant, 0)
    move(cells, F, g, h, table, outside_G, outside_H, change)
    moved, amplitudes = np.empty(len(atoms) + 1, np.int64), np.empty(len(atoms) + 1, np.float32)
    for at, atom in enumerate(atoms):
        moved[at], amplitudes[at] = atom, _mean_product(steps, at, length)
    moved[-1], amplitudes[-1] = len(sums), _mean_product(centre, 0, length)
    for lane in range(LANES):
        amplitudes[-1] += constant[0, lane] / LANES
    return top, decrease, moved, amplitudes


@compiled
def move(
    cells: np.ndarray,
    F: np.ndarray,
    g: np.ndarray,
    h: np.ndarray,
    table: np.ndarray,
    outside_G: np.ndarray,
    outside_H: np.ndarray,
    change: np.ndarray,
) -> None:
    """Add a change to a term's table, and to all that `visit` keeps in step with it."""
    for cell in range(len(change)):
        _add(table, cell, change, cell)
    for cell in range(len(outside_G)):
        _add_product(outside_G, cell, outside_H, cell, change, cell)
    for row, cell in enumerate(cells):
        _add(F, row, change, cell)
        _add_product(g, row, change, cell, h, row)


@subroutine(fastmath=True)
def _atoms_over(
    sums: np.ndarray, to_score: np.ndarray, threshold: float
) -> tuple[float, np.ndarray]:
    """The top score, and the atoms that are over the threshold in some lane."""
    is_over, cutoff = np.empty(len(sums), np.uint8), np.float32(threshold)
    top_bits = np.zeros(1, np.int32)
    top = top_bits[0]
    for i in range(len(sums)):
        score = abs(sums[i]) * to_score[i]
        is_over[i] = score > cutoff
        # Positive floats sort as their bits do, and a maximum of whole numbers is vectorised.
        top = max(top, np.float32(score).view(np.int32))
    top_bits[0] = top
    atoms, n_found = np.empty(len(sums) // LANES, np.int64), 0
    for atom in range(len(atoms)):
        any_over = np.uint8(0)
        for lane in range(LANES):
            any_over |= is_over[np.uint64(atom * LANES + lane)]
        atoms[n_found] = atom
        n_found += int(any_over)
    return top_bits.view(np.float32)[0], atoms[:n_found]


@subroutine()
def _choose(
    atoms: np.ndarray,
    sums: np.ndarray,
    to_score: np.ndarray,
    levels: np.ndarray,
    critical_scores: np.ndarray,
    max_level: np.ndarray,
    noise: float,
    threshold: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Of these atoms, those that some lane may add, and each sum's excess over the threshold.

    A lane may add atoms up to the level that is its `max_level`. That grows whenever an atom's
    score is too high for noise, that is above `critical_scores` times the noise standard deviation.
    """
    excess, n_chosen = _zeros(len(atoms)), 0
    for atom in atoms:
        is_chosen = False
        for lane in range(LANES):
            score = abs(sums[atom, lane]) * to_score[atom, lane]
            if score > max(threshold, critical_scores[atom] * noise):
                max_level[lane] = max(max_level[lane], LEVEL_FACTOR * levels[atom])
            if score > threshold and levels[atom] <= max_level[lane]:
                excess[n_chosen, lane] = sums[atom, lane] * (1 - threshold / score)
                is_chosen = True
        atoms[n_chosen] = atom
        n_chosen += is_chosen
    return atoms[:n_chosen], excess[:n_chosen]


@subroutine()
def _to_atoms(table: np.ndarray, sides: Sides) -> np.ndarray:
    """A table B', one axis at a time: far cheaper than a product with every pair of atoms."""
    first, second = sides
    n_first, n_second, width = len(first[1]), len(second[1]), second[3]
    sums, along = _zeros(n_first * n_second), _zeros(width)
    for a in range(n_first):
        _sum_run(along, 0, table, width, first, a)
        for b in range(n_second):
            _sum_run(sums, a * n_second + b, along, 1, second, b)
        for node in range(width):
            _clear(along, node)
    return sums


@subroutine(inline="always")
def _sum_run(out: np.ndarray, to: int, table: np.ndarray, width: int, runs: Runs, k: int) -> None:
    """Add to `out`, from `to` on, the table's rows of `width` cells times atom k's heights."""
    starts, first_nodes, heights, _ = runs
    start, end = starts[k], starts[k + 1]
    last_few, shift = end - (end - start) % 4, first_nodes[k] - start
    for at in range(
        start, last_few, 4
    ):  # Four rows at once, since writing the sum is what is slow.
        cell = (at + shift) * width
        for column in range(width):
            _add_four_products(out, to + column, table, cell + column, width, heights, at)
    for at in range(last_few, end):
        for column in range(width):
            _add_product(out, to + column, table, (at + shift) * width + column, heights, at)


@compiled
def to_cells(atoms: np.ndarray, steps: np.ndarray, sides: Sides) -> np.ndarray:
    """The table that these atoms make with these amplitudes. They come in rising order."""
    first, second = sides
    n_second, width = len(second[1]), second[3]
    table, along = _zeros(first[3] * width), _zeros(width)
    for at, atom in enumerate(atoms):
        a, b = atom // n_second, atom % n_second
        _spread_run(along, 1, steps, at, second, b)
        if at + 1 == len(atoms) or atoms[at + 1] // n_second != a:
            _spread_run(table, width, along, 0, first, a)
            for node in range(width):
                _clear(along, node)
    return table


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
def _zeros(length: int) -> np.ndarray:
    return np.zeros((length, LANES), np.float32)


@subroutine()
def _total(a: np.ndarray) -> np.ndarray:
    total = _zeros(1)
    for i in range(len(a)):
        _add(total, 0, a, i)
    return total


@subroutine()
def _times(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    out = _zeros(len(a))
    for i in range(len(a)):
        _add_product(out, i, a, i, b, i)
    return out


@subroutine()
def _dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    partial = _zeros(N_PARTIAL_SUMS)
    for i in range(len(a)):
        _add_product(partial, i % N_PARTIAL_SUMS, a, i, b, i)
    return _total(partial)


@subroutine()
def _mean_product(a: np.ndarray, i: int, b: np.ndarray) -> np.float32:
    total = np.float32(0)
    for lane in range(LANES):
        total += a[i, lane] * b[0, lane]
    return total / LANES


@subroutine()
def _minus_one_over(weight: np.ndarray) -> np.ndarray:
    out = _zeros(1)
    for lane in range(LANES):
        out[0, lane] = -np.float32(1) / (weight[0, lane] + NO_WEIGHT)
    return out


@on_vectors(LANES)
def _add(out: Any, i: Any, a: Any, j: Any) -> None:
    out[i] += a[j]


@on_vectors(LANES)
def _add_product(out: Any, i: Any, a: Any, j: Any, b: Any, k: Any) -> None:
    out[i] += a[j] * b[k]


@on_vectors(LANES)
def _centre_square(squares: Any, i: Any, sums: Any, per_weight: Any, j: Any) -> None:
    squares[i] += sums[i] * sums[i] * per_weight[j]


@on_vectors(LANES)
def _scale_and_shift(out: Any, i: Any, factor: Any, shift: Any, j: Any) -> None:
    out[i] = out[i] * factor[j] + shift[j]


@on_vectors(LANES)
def _add_four_products(out: Any, i: Any, a: Any, j: Any, stride: Any, b: Any, k: Any) -> None:
    near = a[j] * b[k] + a[j + stride] * b[k + 1]
    far = a[j + stride * 2] * b[k + 2] + a[j + stride * 3] * b[k + 3]
    out[i] += near + far


@on_vectors(LANES)
def _add_weighted_square(out: Any, i: Any, a: Any, weights: Any, j: Any) -> None:
    out[i] += a[j] * a[j] * weights[j]


@subroutine(inline="always")
def _clear(out: np.ndarray, i: int) -> None:
    for lane in range(LANES):
        out[i, lane] = 0
