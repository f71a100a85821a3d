"""The selection criterion, or cost: the log of the squared error, plus a penalty for each term.

The penalties are set so that adding a term lowers the cost just when its t test passes, after a
correction for the number of terms that could have been tried.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import ndtri_exp

from skewlearn.walsh.terms import Term

FAMILYWISE_ERROR = 0.01  # The probability, at most, that normal noise alone yields a term.
EXACT_FIT = 1e-11  # A squared error below this fraction of y's is lost in the search's rounding.
COST_DIGITS = 10  # Costs are rounded, so that a tie goes to the first terms on every processor.
MIN_DOF = 1e-9  # With no rows to spare, the penalty is huge but still a number.

TermSet = tuple[Term, ...]  # Sorted, and without the constant, which every model has.


class Choice(NamedTuple):
    """A set of terms. Choices sort by their cost."""

    cost: float
    terms: TermSet


class Problem(NamedTuple):
    """Checked rows, with y centred. The search takes them `standardised`."""

    X: sparse.csr_array
    y: np.ndarray
    weights: np.ndarray
    n_effective: np.ndarray  # The independent observations in each row.
    penalties: np.ndarray  # The squared z-score that a term of each order, from 0, must reach.
    max_terms: int

    @property
    def max_order(self) -> int:
        return len(self.penalties) - 1

    def reweighted(self, weights: np.ndarray) -> "Problem":
        """With these weights, and y centred by them."""
        return self._replace(y=self.y - np.average(self.y, weights=weights), weights=weights)

    def standardised(self, n_rows: float) -> "Problem":
        """With weights that sum to the rows that t tests go by, and y whose squares sum to 1."""
        weights = self.weights * (n_rows / self.weights.sum())
        return self._replace(y=self.y / (np.sqrt(weights @ self.y**2) or 1.0), weights=weights)

    def cost(self, error: Any, penalty: Any, n_terms: Any) -> Any:
        """log(error) + penalty / (f - 1/2), with f degrees of freedom left.

        A term with statistic t lowers log(error) by log(1 + t^2 / f). That times f - 1/2 is close
        to the squared z-score with the same tail.
        """
        dof = np.maximum(self.weights.sum() - 1.5 - n_terms, MIN_DOF)
        return np.round(np.log(np.maximum(error, EXACT_FIT)) + penalty / dof, COST_DIGITS)


def effective_rows(weights: np.ndarray, residual: np.ndarray, counts: np.ndarray) -> float:
    """The number of equal rows whose mean is as precise: sum(w) sum(w r^2) / sum(w^2 r^2 / count).

    For weights that ignore the noise, as a survey's do, that is Kish's number. For precisions, and
    for equal weights, it is every row that is counted.
    """
    each, squares = weights / counts, weights * residual**2
    if np.ptp(each) == 0 or not squares.any():
        return counts.sum()
    return min(weights.sum() / np.average(each, weights=squares), counts.sum())


def bonferroni_penalties(n_features: int, max_order: int) -> np.ndarray:
    """The squared z-score for each order, with the false alarms shared equally among orders."""
    orders = range(1, max_order + 1)
    log_tails = np.array([math.log(2 * max_order * math.comb(n_features, k)) for k in orders])
    squares = ndtri_exp(np.log(FAMILYWISE_ERROR) - log_tails) ** 2
    # Past half the features, terms grow fewer again. A longer term must still not cost less.
    return np.append(0, np.maximum.accumulate(squares))


def in_order(terms: Any) -> list[Term]:
    """The distinct terms, sorted as a spectrum's are."""
    return sorted(set(terms), key=lambda term: (len(term), term))


def parts_of(terms: Any) -> list[Term]:
    """Each term's single bits, and the term less any one bit: its strongest aliases."""
    singles = [(bit,) for term in terms for bit in term]
    shorter = [term[:i] + term[i + 1 :] for term in terms for i in range(len(term))]
    return in_order(singles + shorter)
