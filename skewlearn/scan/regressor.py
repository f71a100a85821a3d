"""The base of the estimators that take bits."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from skewlearn._validation.checks import Regressor, warn
from skewlearn._validation.frames import check_columns
from skewlearn.scan.rows import check_rows
from skewlearn.walsh.bits import check_bits, to_csr
from skewlearn.walsh.evaluate import evaluate
from skewlearn.walsh.spectrum import Spectrum, from_arrays
from skewlearn.walsh.terms import TermArrays


class BitsRegressor(Regressor, BaseEstimator):
    """A subclass's `fit` begins with `_check_fit`, and ends with `_set_spectrum`."""

    binarize: float | None
    weight_type: str
    spectrum_: Spectrum

    def predict(self, X: Any) -> np.ndarray:
        """The fitted function at each row of X."""
        bits = self._check_predict(X)
        return evaluate(self.spectrum_.arrays.terms, self.spectrum_.arrays.values, bits)

    def _check_fit(
        self, X: Any, y: Any, sample_weight: Any, report: Callable[[str], None] = warn
    ) -> tuple[sparse.csr_array, np.ndarray, np.ndarray | None]:
        bits, y, weights = check_rows(X, y, sample_weight, self.binarize, report=report)
        check_columns(self, X, reset=True)
        return to_csr(bits), y, weights

    def _check_predict(self, X: Any) -> sparse.csr_array:
        check_is_fitted(self, "spectrum_")
        bits = check_bits(X, self.binarize)
        check_columns(self, X, reset=False)
        return to_csr(bits)

    def _set_spectrum(self, arrays: TermArrays) -> None:
        names = getattr(self, "feature_names_in_", None)
        self.spectrum_ = from_arrays(arrays, self.n_features_in_, names)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.regressor_tags.poor_score = True  # The reference data are not bits.
        return tags
