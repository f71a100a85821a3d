"""The Fourier paper's resampling: a fresh sample for each term, with its cells equally likely."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from skewlearn._threads import progress
from skewlearn._validation.checks import atomic, generator
from skewlearn.papers.dss import dss
from skewlearn.papers.termwise import TermwiseRegressor
from skewlearn.scan.loops import COUNT, WEIGHT
from skewlearn.scan.rows import distinct_rows
from skewlearn.scan.tally import cell_signs, scan_bits
from skewlearn.walsh.terms import Term, Terms

MAX_DRAWS = 2.0**62  # NumPy counts them in 64 signed bits.


class ResamplingRegressor(TermwiseRegressor):
    r"""For each term, draw N rows so that its cells are equally likely; average :math:`y \psi_j`.

    Its mean over the draws is DSS, which is faster and less noisy: this class is for study.

    Parameters
    ----------
    max_order, terms, threshold, binarize, weight_type, verbose
        As in `MDFTRegressor`.
    empty_cells : {"renormalize", "omit", "mean", "zero"}
        As in `DSSRegressor`. Left to itself, resampling renormalises.
    random_state : int or Generator, optional

    Attributes
    ----------
    spectrum_, unidentified_, n_features_in_, feature_names_in_
        As in `MDFTRegressor`. The standard errors include the noise of the draws.

    Examples
    --------
    >>> from skewlearn import ResamplingRegressor
    >>> X, y = [[0]] * 900 + [[1]] * 100, [1] * 900 + [-1] * 100
    >>> ResamplingRegressor(random_state=0).fit(X, y).spectrum_[(0,)]
    1.0
    """

    def __init__(
        self,
        *,
        max_order: int = 2,
        terms: Iterable[Term] | None = None,
        threshold: float = 0.0,
        empty_cells: str = "renormalize",
        binarize: float | None = None,
        weight_type: str = "auto",
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.max_order = max_order
        self.terms = terms
        self.threshold = threshold
        self.empty_cells = empty_cells
        self.binarize = binarize
        self.weight_type = weight_type
        self.random_state = random_state
        self.verbose = verbose

    @atomic
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Draw a sample for each term. N is the number of rows, or the sum of counts."""
        self._check_options()
        X, y, weights = self._check_fit(X, y, sample_weight)
        tally = scan_bits(X, y, weights, self.max_order, self.terms)
        tally = replace(tally, counts_rows=self._counts_rows(X, y, weights))
        found = dss(tally, self.empty_cells)  # For its list of terms and its errors.
        n_rows = tally.table[0, WEIGHT if tally.counts_rows else COUNT]
        n_draws = round(np.clip(n_rows, 1, MAX_DRAWS))
        if weights is not None and not tally.counts_rows:
            weights = weights / weights.max()  # So that their unit changes no draw.
        X, y, weights, *_ = distinct_rows(X, y, weights)
        columns = X.tocsc()
        fill = np.average(y, weights=weights) if self.empty_cells == "mean" else 0.0
        unit = np.abs(y).max() or 1.0  # Keeps the squares below from overflowing.
        rng, terms = generator(self.random_state), Terms(found.terms)
        for j in progress(np.flatnonzero(self._usable(found)), self.verbose, "resample"):
            cell = _cell_of_each_row(columns, terms[j])
            signs = cell_signs(2 ** len(terms[j]))
            frequency = np.bincount(cell, weights, len(signs))
            p = weights / frequency[cell]
            drawn = rng.multinomial(n_draws, p / p.sum())  # Each row's count.
            signed = y * signs[cell] / unit
            value = drawn @ signed / n_draws
            noise = np.sqrt(drawn @ (signed - value) ** 2) / n_draws
            value *= unit
            if self.empty_cells != "renormalize":
                value = np.where(frequency > 0, value, fill * signs).mean()
            found.values[j], found.stderr[j] = value, np.hypot(found.stderr[j], unit * noise)
        return self._keep(found, tally)


def _cell_of_each_row(columns: sparse.csc_array, term: Term) -> np.ndarray:
    cell = np.zeros(columns.shape[0], int)
    for place, bit in enumerate(term):
        cell[columns.indices[columns.indptr[bit] : columns.indptr[bit + 1]]] += 2**place
    return cell
