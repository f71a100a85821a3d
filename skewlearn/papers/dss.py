"""The deterministic single scan (DSS), and the removal of the bias that it leaves.

A term of k bits splits the rows into 2^k cells. Skew fills them unevenly, so DSS takes the mean of
y in each, and gives every cell the same weight.
"""

from collections.abc import Iterable

import numpy as np

from skewlearn._shared.compiled import compiled
from skewlearn.papers.termwise import Estimates, SingleScanRegressor, estimate_each, exceeds
from skewlearn.scan.loops import SQUARES, SUM, WEIGHT
from skewlearn.scan.tally import Tally, cell_signs, cell_sums, moments
from skewlearn.walsh.terms import Term, by_order, find, substitute

# A cell of one or two rows says little of its own variance, which is therefore pulled to the
# term's pooled one by this many rows' worth. A full cell hardly notices.
POOLED_ROWS = 4.0


class DSSRegressor(SingleScanRegressor):
    """The deterministic single scan: w_j = 2^-k sum over j's cells u of psi(u) mean(y in u).

    On independent bits it is unbiased for each term that no true term strictly contains.

    Parameters
    ----------
    max_order, terms, threshold, binarize, verbose
        As in `MDFTRegressor`.
    empty_cells : {"omit", "renormalize", "mean", "zero"}
        For a term with an empty cell: leave it out, average over the occupied cells alone, or
        fill the cell with the mean of y or with 0.
    debias : bool
        Take the leak of each kept term out of its subsets, from the top order down. This assumes
        independent bits, and adds the noise of every term kept, so set a `threshold` too.

    Attributes
    ----------
    spectrum_, unidentified_, tally_
        As in `MDFTRegressor`.

    Examples
    --------
    >>> DSSRegressor(debias=True).fit([[0], [0], [0], [1]], [1, 1, 1, 3]).spectrum_
    Spectrum({(): 2, (0,): -1}, n_features=1)
    """

    def __init__(
        self,
        *,
        max_order: int = 2,
        terms: Iterable[Term] | None = None,
        threshold: float = 0.0,
        empty_cells: str = "omit",
        debias: bool = False,
        binarize: float | None = None,
        verbose: bool = False,
    ) -> None:
        self.max_order = max_order
        self.terms = terms
        self.threshold = threshold
        self.empty_cells = empty_cells
        self.debias = debias
        self.binarize = binarize
        self.verbose = verbose

    def _estimate(self, tally: Tally) -> Estimates:
        found = dss(tally, self.empty_cells)
        if self.debias:
            return debias(found, self._usable(found), self.threshold, tally)
        return found


def dss(tally: Tally, empty_cells: str) -> Estimates:
    """2^-k sum_u psi(u) mean_u, whose variance given the counts is 4^-k sum_u var_u / N_u."""
    weight, mean, variance = moments(tally)
    # With no more rows than cells there is no spread within cells to go by, only that of y.
    fallback = variance * weight / (weight - 1) if weight > 1 else np.inf

    def solve(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        n_cells = cells.shape[1]
        signs = cell_signs(n_cells)
        total, balance, n_occupied, variances = _sum_over_cells(cells, signs, weight, fallback)
        values = tally.scale * total + tally.shift * balance
        if empty_cells == "mean":
            missing = signs.sum() - balance
            values = tally.scale * (total + mean * missing) + tally.shift * signs.sum()
        values /= n_occupied if empty_cells == "renormalize" else n_cells
        return values, tally.scale / n_cells * np.sqrt(variances)

    return estimate_each(tally, solve)


@compiled
def _sum_over_cells(
    cells: np.ndarray, signs: np.ndarray, weight: float, fallback: float
) -> np.ndarray:
    """Over each term's occupied cells: the sums of psi(u) mean_u, psi(u), 1 and var_u / N_u."""
    n_terms = cells.shape[2]
    out = np.zeros((4, n_terms))
    total, balance, n_occupied, variances = out[0], out[1], out[2], out[3]
    within, pull = np.zeros(n_terms), np.zeros(n_terms)
    for u, sign in enumerate(signs):
        counts, sums, squares = cells[WEIGHT, u], cells[SUM, u], cells[SQUARES, u]
        for j, count in enumerate(counts):
            has_rows = count > 0
            mean = sums[j] / count if has_rows else 0.0
            total[j] += sign * mean
            balance[j] += sign * has_rows
            n_occupied[j] += has_rows
            # var_u = (own_squares + POOLED_ROWS * pooled) / (N_u - 1 + POOLED_ROWS)
            own_squares = max(squares[j] - mean * sums[j], 0.0)
            share = 1 / (count * (count - 1 + POOLED_ROWS)) if has_rows else 0.0
            within[j] += own_squares
            variances[j] += share * own_squares
            pull[j] += share * POOLED_ROWS
    for j in range(n_terms):
        freedom = weight - n_occupied[j]
        pooled = within[j] / freedom if freedom > 0.5 else fallback  # If it rounds to a spare row.
        variances[j] += pull[j] * pooled
    return out


def debias(found: Estimates, usable: np.ndarray, threshold: float, tally: Tally) -> Estimates:
    """Take the leak of each kept term out of its subsets, from the top order down.

    w_j = DSS_j - sum over kept i strictly containing j of w_i mu_(i - j), with each mu_l measured
    on the rows. DSS estimates of different terms are nearly uncorrelated, so their variances add.
    """
    terms, values = found.terms, found.values.copy()
    own = (found.stderr / tally.scale) ** 2
    variances = own.copy()
    columns = np.unique(terms[terms >= 0])
    mu = np.zeros(tally.n_features)
    if len(columns):
        zeros, ones = cell_sums(tally, columns[:, None])[WEIGHT]
        mu[columns] = (zeros - ones) / (zeros + ones)
    for run in reversed(by_order(terms)[1:]):
        kept = run.start + np.flatnonzero(usable[run] & exceeds(values[run], threshold, tally))
        subsets, leak = substitute(terms[kept], values[kept], mu, 1)
        unknown = np.isinf(own[kept])  # Carried apart, since inf times a mu of 0 is not a number.
        noise = substitute(terms[kept], np.where(unknown, 0, own[kept]), mu**2, 1)[1]
        if unknown.any():
            noise[substitute(terms[kept], unknown * 1.0, mu**2, 1)[1] > 0] = np.inf
        at = find(terms[: run.start], subsets)
        values[at[at >= 0]] -= leak[at >= 0]
        variances[at[at >= 0]] += noise[at >= 0]
    return Estimates(terms, values, tally.scale * np.sqrt(variances), found.identified)
