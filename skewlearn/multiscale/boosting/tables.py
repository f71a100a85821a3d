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

from skewlearn._shared.compiled import compiled, on_vectors, subroutine

# One model on all rows, and one for each inner fold. Any number from 3 works, but eight float32s
# fill a 256-bit register, so seven folds cost no more than two.
LANES = 8
N_PARTIAL_SUMS = 4  # Kept apart in a long sum, so that no addition waits for the one before.
# These turn 0 / 0 into 0 in a lane that has no weight, or that takes no step.
NO_WEIGHT, NO_CURVATURE = np.float32(1e-20), np.float32(1e-30)

# A sparse matrix as CSR's three arrays and its number of columns; and one for each of two axes.
Matrix = tuple[np.ndarray, np.ndarray, np.ndarray, int]
Matrices = tuple[Matrix, Matrix]


def as_matrix(matrix: sparse.csr_array) -> Matrix:
    """A sparse matrix in the one form that the loops are compiled for."""
    indices = matrix.indptr.astype(np.int64), matrix.indices.astype(np.uint16)
    return *indices, matrix.data.astype(np.float32), matrix.shape[1]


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
    H: np.ndarray, heights: Matrices, squared_heights: Matrices, priors: np.ndarray, ridge: float
) -> tuple[np.ndarray, np.ndarray]:
    """For each atom, 1 / (ridge + G) and sqrt(prior / (ridge + G)).

    G is the atom's sum of squares about its mean, weighted by the table of curvature H. The first
    turns an atom's sum against the gradient into its Newton step, and the second into its score.
    """
    sums, squares = _multiply(H, heights), _multiply(H, squared_heights)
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
    to_atoms: Matrices,
    to_cells: Matrices,
    threshold: float,
    ridge: float,
    added: np.ndarray,
) -> float:
    """Boost one term: add every atom whose score is over the threshold, by as much as it is over.

    Atoms overlap, so a line search scales their sum. This updates the rows' scores F and gradients
    g, given their curvatures h, and the term's `table`. Unless they are empty, `outside_G` and
    `outside_H` are tables of gradient and curvature for rows not in memory, and the first is
    updated too. `added` receives the first lane's amplitudes and, last, its constant. Returns the
    top score.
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

    # Score the atoms, and give those over the threshold their own Newton steps.
    excess, steps = _multiply(G, to_atoms), _zeros(len(to_step))
    top = _cut(excess.ravel(), steps.ravel(), to_step.ravel(), to_score.ravel(), threshold)
    if top <= threshold:
        return top

    # Centre the sum of those steps, and find how far along it the loss is least.
    change = _multiply(steps, to_cells)
    centre = _times(_dot(change, H), per_weight)
    for cell in range(len(change)):
        _add(change, cell, centre, 0)
    slope, length = _dot(steps, excess), _zeros(1)
    curvature, size = _dot(change, _times(change, H)), _dot(steps, steps)
    for lane in range(LANES):
        penalised = curvature[0, lane] + np.float32(ridge) * size[0, lane]
        length[0, lane] = -slope[0, lane] / (penalised + NO_CURVATURE)

    # Record the step, and take it.
    for atom in range(len(steps)):
        added[atom] = steps[atom, 0] * length[0, 0]
    added[-1] = centre[0, 0] * length[0, 0] + constant[0, 0]
    for cell in range(len(change)):
        _scale_and_shift(change, cell, length, constant, 0)
        _add(table, cell, change, cell)
    for cell in range(len(outside_G)):
        _add_product(outside_G, cell, outside_H, cell, change, cell)
    for row, cell in enumerate(cells):
        _add(F, row, change, cell)
        _add_product(g, row, change, cell, h, row)
    return top


@subroutine(fastmath=True)
def _cut(
    sums: np.ndarray, steps: np.ndarray, to_step: np.ndarray, to_score: np.ndarray, threshold: float
) -> float:
    """Cut each sum down to its excess over the threshold, fill in its step; give the top score."""
    scores, cutoff = np.empty(len(sums), np.float32), np.float32(threshold)
    for i in range(len(sums)):
        scores[i] = abs(sums[i]) * to_score[i]
        is_over = scores[i] > cutoff
        sums[i] = sums[i] * (np.float32(1) - cutoff / scores[i]) if is_over else np.float32(0)
        steps[i] = sums[i] * to_step[i]
    # Positive floats sort as their bits do, and a maximum of whole numbers is vectorised.
    top, bits = np.int32(0), scores.view(np.int32)
    for i in range(len(bits)):
        top = max(top, bits[i])
    bits[0] = top
    return scores[0]


@subroutine(inline="always")
def _multiply(table: np.ndarray, matrices: Matrices) -> np.ndarray:
    """A' table B, which is far cheaper than one product with every pair of atoms."""
    return _turn(_turn(table, matrices[0]), matrices[1])


@subroutine()
def _turn(table: np.ndarray, matrix: Matrix) -> np.ndarray:
    """Multiply a table's first axis by a matrix, and make that axis the last."""
    starts, columns, values, n_out = matrix
    n_in = len(starts) - 1
    width = len(table) // max(n_in, 1)
    out = _zeros(width * n_out)
    for other in range(width):
        for source in range(n_in):
            cell = source * width + other
            if _is_nonzero(table, cell):  # Most atoms take no step, and many cells have no rows.
                for at in range(starts[source], starts[source + 1]):
                    target = other * n_out + columns[np.uint64(at)]
                    _add_product(out, target, table, cell, values, at)
    return out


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


@on_vectors(LANES, is_test=True)
def _is_nonzero(a: Any, i: Any) -> Any:
    return a[i].any()
