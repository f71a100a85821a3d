"""What the Fourier paper's three estimators share: each estimates every term on its own."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from skewlearn._validation.checks import atomic, check_number, check_option, warn
from skewlearn._validation.columns import FEW_LEVELS
from skewlearn._validation.frames import check_columns, column_names
from skewlearn._validation.weights import (
    AMBIGUOUS,
    SMALL_TOTAL,
    WEIGHT_TYPES,
    Wholeness,
    are_counts,
)
from skewlearn.scan.loops import COUNT, WEIGHT
from skewlearn.scan.regressor import BitsRegressor
from skewlearn.scan.rows import check_rows, distinct_rows
from skewlearn.scan.tally import (
    ROUNDING,
    Tally,
    cell_sums,
    for_errors,
    map_cells,
    moments,
    scan_bits,
    scanned_terms,
)
from skewlearn.walsh.bits import Bits, to_csr
from skewlearn.walsh.terms import Term, TermArrays, Terms

EMPTY_CELL_RULES = ("omit", "renormalize", "mean", "zero")


class Estimates(NamedTuple):
    """A sorted list of terms with their values, errors, and whether no cell is empty."""

    terms: np.ndarray
    values: np.ndarray
    stderr: np.ndarray
    identified: np.ndarray


def estimate_each(tally: Tally, solve: Callable[[Any, Any], tuple[Any, Any]]) -> Estimates:
    """Apply `solve` to every term, for its value and standard error.

    It is given the `cell_sums` of the `Tally`, and those of its `for_errors`.
    """
    terms, second = scanned_terms(tally), for_errors(tally)
    out = Estimates(terms, np.empty(len(terms)), np.empty(len(terms)), np.empty(len(terms), bool))

    def fill(block: slice, cells: np.ndarray) -> None:
        of_order = terms[block, : cells.shape[1].bit_length() - 1]
        squared = cells if second is tally else cell_sums(second, of_order, strict=False)
        out.values[block], stderr = solve(cells, squared)
        out.identified[block] = cells[COUNT].all(axis=0)
        out.stderr[block] = np.where(out.identified[block], stderr, np.inf)

    map_cells(tally, terms, fill)
    return out


def exceeds(values: np.ndarray, threshold: float, tally: Tally) -> np.ndarray:
    """Whether each value is above the threshold by more than rounding, which varies with chunks."""
    _, _, variance = moments(tally)
    return np.abs(values) > threshold + ROUNDING * tally.scale * np.sqrt(variance)


class TermwiseRegressor(BitsRegressor):
    """The options of all three, and the rule for which terms they keep."""

    max_order: int
    terms: Iterable[Term] | None
    threshold: float
    verbose: bool

    def _check_options(self) -> None:
        check_number("threshold", self.threshold)
        check_option("weight_type", self.weight_type, WEIGHT_TYPES)
        check_option("empty_cells", getattr(self, "empty_cells", "omit"), EMPTY_CELL_RULES)
        check_option("debias", getattr(self, "debias", False), (False, True))

    def _counts_rows(
        self, bits: Bits, y: np.ndarray, weights: np.ndarray | None, *, is_batch: bool = False
    ) -> bool:
        """Whether the weights count rows. Those of several batches do if each batch's do."""
        if self.weight_type != "auto" or weights is None:
            return self.weight_type != "relative"
        given = Wholeness.of(weights)
        if is_batch:
            if len(y) <= FEW_LEVELS:  # Too few to show anything but whether they are whole.
                return given.n_whole == given.n_weights
            given = given._replace(n_near=0)  # The batches together may have any total.
        return are_counts("auto", distinct_rows(to_csr(bits), y, weights), given)

    def _usable(self, found: Estimates) -> np.ndarray:
        """Which terms the rule for empty cells lets stand."""
        return found.identified | (getattr(self, "empty_cells", None) != "omit")

    def _keep(self, found: Estimates, tally: Tally) -> Self:
        kept = exceeds(found.values, self.threshold, tally) & self._usable(found)
        kept[:1] |= (found.terms[:1] < 0).all(axis=1)  # The constant always stays.
        self._set_spectrum(TermArrays(*(np.compress(kept, array, axis=0) for array in found[:3])))
        self.unidentified_ = Terms(np.compress(~found.identified, found.terms, axis=0))
        return self


class SingleScanRegressor(TermwiseRegressor):
    """An estimator that needs nothing of the rows but their sufficient statistics."""

    tally_: Tally

    @atomic
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Scan the rows once, and estimate the spectrum."""
        tally = scan_chunk(self, X, y, sample_weight, is_batch=False)
        check_columns(self, X, reset=True)
        fit_tally(self, tally)
        return self

    @atomic
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add rows. The result is that of one fit to all the rows so far."""
        tally = scan_chunk(self, X, y, sample_weight)
        check_columns(self, X, reset=not hasattr(self, "tally_"))
        if hasattr(self, "tally_"):
            is_short = tally.n_rows <= FEW_LEVELS and tally.table[0, WEIGHT] > tally.n_rows
            tally = self.tally_ + tally
            if self.weight_type != "auto":
                tally = replace(tally, counts_rows=self.weight_type == "counts")
            elif is_short and tally.counts_rows and tally.table[0, WEIGHT] >= SMALL_TOTAL:
                raise ValueError(AMBIGUOUS)  # Short batches cannot show a table of counts.
        fit_tally(self, tally)
        return self

    def _estimate(self, tally: Tally) -> Estimates:
        raise NotImplementedError


def scan_chunk(
    model: SingleScanRegressor,
    X: Any,
    y: Any,
    sample_weight: Any,
    *,
    is_batch: bool = True,
    report: Callable[[str], None] = warn,
) -> Tally:
    """The first half of a fit, which Dask's workers do: a chunk's sufficient statistics."""
    model._check_options()
    rows = check_rows(X, y, sample_weight, model.binarize, empty=is_batch, report=report)
    counts_rows = model._counts_rows(*rows, is_batch=is_batch)
    tally = scan_bits(*rows, model.max_order, model.terms, column_names(X), model.verbose)
    return replace(tally, counts_rows=counts_rows)


def fit_tally(model: SingleScanRegressor, tally: Tally) -> None:
    """The second half: set the fitted attributes from those of all the rows."""
    model.tally_ = tally
    if tally.n_rows:
        model._keep(model._estimate(tally), tally)
