"""The plain estimate, which the Fourier paper calls MDFT: the mean of y psi_j over the rows."""

from collections.abc import Iterable

import numpy as np

from skewlearn.papers.termwise import Estimates, SingleScanRegressor, estimate_each
from skewlearn.scan.loops import SUM, WEIGHT
from skewlearn.scan.tally import Tally, cell_signs, effective_rows, for_errors, moments
from skewlearn.walsh.terms import Term


class MDFTRegressor(SingleScanRegressor):
    r"""The plain estimate of each Walsh coefficient: the mean of :math:`y \psi_j(x)` over the rows.

    It is unbiased on uniform bits. When each bit is 1 with probability p, every true term i is
    aliased into it with the factor :math:`(1 - 2p)^{|i \oplus j|}`.

    Parameters
    ----------
    max_order : int
        Estimate every term of up to this many bits; at most 30 million terms in all.
    terms : list of tuples, optional
        Estimate just these terms, whatever `max_order` says. List `()` to have a constant.
    threshold : float
        Drop each non-constant term whose absolute coefficient is at most this, in units of y.
    binarize : float, optional
        Read values above this as 1 and the rest as 0. By default only 0 and 1 are accepted.
    weight_type : {"auto", "counts", "relative"}
        Whether a row stands for `sample_weight` observations, or is one. "auto" raises an error
        unless the table shows which, or it hardly matters. See :ref:`the guide <weights>`.
    verbose : bool
        Show a progress bar.

    Attributes
    ----------
    spectrum_ : Spectrum
        The estimates, with their standard errors.
    unidentified_ : sequence of tuples
        The terms with an empty cell. Their standard error is infinite.
    tally_ : Tally
        The sums of all rows so far.
    n_features_in_, feature_names_in_
        The number of columns, and their names if X had any.

    Examples
    --------
    >>> from skewlearn import MDFTRegressor
    >>> MDFTRegressor().fit([[0], [0], [0], [1]], [1, 1, 1, 3]).spectrum_
    Spectrum({(): 1.5}, n_features=1)
    """

    def __init__(
        self,
        *,
        max_order: int = 2,
        terms: Iterable[Term] | None = None,
        threshold: float = 0.0,
        binarize: float | None = None,
        weight_type: str = "auto",
        verbose: bool = False,
    ) -> None:
        self.max_order = max_order
        self.terms = terms
        self.threshold = threshold
        self.binarize = binarize
        self.weight_type = weight_type
        self.verbose = verbose

    def _estimate(self, tally: Tally) -> Estimates:
        return mdft(tally)


def mdft(tally: Tally) -> Estimates:
    """The mean m of y psi_j over the rows, whose variance is mean((y psi_j - m)^2) / (N - 1).

    With relative weights that second mean is by their squares, and N is `effective_rows`.
    """
    n_rows, (_, _, variance) = effective_rows(tally), moments(for_errors(tally))
    unit = max(abs(tally.shift), tally.scale)  # Keeps the squares below from overflowing.
    shift, scale = tally.shift / unit, tally.scale / unit

    def sides(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The sums over the even cells and over the odd ones, for a total weight of 1."""
        is_odd, total = cell_signs(cells.shape[1]) < 0, cells[WEIGHT].sum(axis=0)
        return cells[:, ~is_odd].sum(axis=1) / total, cells[:, is_odd].sum(axis=1) / total

    def sum_of_y(sums: np.ndarray) -> np.ndarray:
        return shift * sums[WEIGHT] + scale * sums[SUM]

    def solve(cells: np.ndarray, squared: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        even, odd = sides(cells)
        means = sum_of_y(even - odd)
        if squared is not cells:
            even, odd = sides(squared)
        # var(y psi) = var(y) + mean(y)^2 - mean(y psi)^2, factored so that nothing cancels.
        spread = np.maximum(scale**2 * variance + 4 * sum_of_y(even) * sum_of_y(odd), 0)
        spread += (sum_of_y(even - odd) - means) ** 2
        stderr = np.sqrt(spread / (n_rows - 1)) if n_rows > 1 else spread + np.inf
        return unit * means, unit * stderr

    return estimate_each(tally, solve)
