"""A function of bits, as its Walsh coefficients."""

import numbers
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from skewlearn._validation import checks
from skewlearn._validation.frames import column_names
from skewlearn.walsh import terms as lists
from skewlearn.walsh.bits import check_like
from skewlearn.walsh.ensembles import spectrum_of_ensemble
from skewlearn.walsh.evaluate import evaluate
from skewlearn.walsh.readers import read_model
from skewlearn.walsh.shapley import shapley
from skewlearn.walsh.terms import Term, TermArrays, TermMap, collect, orders, stack
from skewlearn.walsh.transform import inverse_walsh_transform, walsh_transform
from skewlearn.walsh.trees import DecisionTree, grow

MAX_TO_TABLE = 2**28  # 2 GB of doubles.
MAX_FROM_TABLE = 2**22  # Lower, since each value becomes a term of up to 22 columns.


class Spectrum(TermMap):
    r"""The function :math:`f(x) = \sum_j w_j \psi_j(x)`, with :math:`\psi_j(x) = (-1)^{j \cdot x}`.

    A read-only mapping from each term j, a sorted tuple of columns, to its coefficient. Terms
    come by order, the constant `()` first; an absent one raises `KeyError`. Spectra add and
    subtract, and numbers scale or shift them. Two are equal if they are the same function of the
    same number of features.

    Parameters
    ----------
    coefficients : mapping from term to float
    n_features : int
    feature_names : sequence of str, optional
    stderr : mapping from term to float, optional
        A standard error for each term. `inf` means that the data say nothing of it.

    Examples
    --------
    >>> from skewlearn import Spectrum
    >>> f = Spectrum({(): 4, (0, 1): 1}, n_features=2)
    >>> f.predict([[0, 0], [0, 1]]).tolist()
    [5.0, 3.0]
    >>> 2 * f - 8
    Spectrum({(): 0, (0, 1): 2}, n_features=2)
    """

    __array_ufunc__ = None  # Or a NumPy scalar times a spectrum would iterate over its terms.
    _n_features: int
    _feature_names: tuple[str, ...] | None

    def __init__(
        self,
        coefficients: Mapping[Term, float],
        n_features: int,
        *,
        feature_names: Iterable[str] | None = None,
        stderr: Mapping[Term, float] | None = None,
    ) -> None:
        checks.check_number("n_features", n_features, whole=True)
        coefficients = dict(coefficients)
        terms = lists.pad(coefficients, n_features)
        values = checks.check_target(list(coefficients.values()), len(terms), "coefficients")
        if len(collect(terms, values)[0]) < len(terms):
            raise ValueError(
                "A term is given twice, in different orders. Sort each term's columns."
            )
        errors = None
        if stderr is not None:
            errors = np.array([stderr.get(term, np.nan) for term in coefficients], dtype=float)
            if not (errors >= 0).all():
                raise ValueError("stderr must map every term to a number of at least 0.")
        order = lists.sorting(terms)
        arrays = TermArrays(terms[order], values[order], None if errors is None else errors[order])
        vars(self).update(vars(from_arrays(arrays, n_features, feature_names)))

    @property
    def n_features(self) -> int:
        """The number of bits."""
        return self._n_features

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        """The bits' names, or None."""
        return self._feature_names

    @property
    def stderr(self) -> Mapping[Term, float] | None:
        """Each estimate's standard error, which leaves out bias and selection; or None."""
        terms, _, stderr = self.arrays
        return None if stderr is None else TermMap(TermArrays(terms, stderr))

    def predict(self, X: Any) -> np.ndarray:
        """f at each row of a 0/1 array, sparse matrix or DataFrame."""
        bits = check_like(X, self.n_features, self.feature_names)
        return evaluate(self.arrays.terms, self.arrays.values, bits)

    def shapley_values(self, X: Any, *, p: ArrayLike) -> np.ndarray:
        """Each bit's exact contribution to f at a row, less f's mean, with shape (rows, bits).

        Unknown bits are taken as independent, and 1 with probability `p`: one number, or one for
        each bit. That is the population against which the row is explained, so pass the training
        columns' means to compare with typical rows, or 0.5 for uniform bits.

        >>> from skewlearn import Spectrum
        >>> Spectrum.from_table([1, 2, 4, 9]).shapley_values([[1, 1]], p=0.5).tolist()
        [[3.0, 2.0]]
        """
        mu = mean_signs(self, p, column_names(X))
        bits = check_like(X, self.n_features, self.feature_names)
        checks.check_size(len(mu) * bits.shape[0], MAX_TO_TABLE, "values", "Pass fewer rows.")
        return shapley(self.arrays, bits.astype(bool).toarray(), mu)

    @classmethod
    def from_table(
        cls, values: ArrayLike, *, feature_names: Iterable[str] | None = None
    ) -> "Spectrum":
        """The spectrum of :math:`2^n` values in binary order: the constant and non-zero terms.

        >>> from skewlearn import Spectrum
        >>> Spectrum.from_table([1, 2, 4, 9])
        Spectrum({(): 4, (0,): -2.5, (1,): -1.5, (0, 1): 1}, n_features=2)
        """
        remedy = "walsh_transform takes larger tables."
        checks.check_size(np.size(values), MAX_FROM_TABLE, "values", remedy)
        coefficients = walsh_transform(values)
        n = len(coefficients).bit_length() - 1
        terms = lists.all_terms(n, n)
        return _nonzero(cls, terms, coefficients[lists.table_places(terms, n)], n, feature_names)

    def to_table(self) -> np.ndarray:
        """f at all :math:`2^n` rows, in binary order with the first feature most significant."""
        remedy = "Use predict on the rows that you need."
        checks.check_size(
            2**self.n_features, MAX_TO_TABLE, f"rows on {self.n_features} bits", remedy
        )
        coefficients = np.zeros(2**self.n_features)
        coefficients[lists.table_places(self.arrays.terms, self.n_features)] = self.arrays.values
        return inverse_walsh_transform(coefficients)

    def to_frame(self) -> Any:
        """A DataFrame with each `term`, its `name`, `order`, `coefficient` and any `stderr`."""
        terms, values, stderr = self.arrays
        columns = {
            "term": pd.Series(list(self), dtype=object),
            "name": [term_name(term, self.feature_names) for term in self],
            "order": orders(terms),
            "coefficient": values,
        }
        return pd.DataFrame(columns if stderr is None else columns | {"stderr": stderr})

    @classmethod
    def from_trees(cls, model: Any, *, max_order: int | None = None) -> "Spectrum":
        """The exact spectrum of a decision tree, a forest or a booster that was fitted to bits.

        A regressor gives its prediction. Of two classes, a tree or a forest gives the second's
        probability, and a booster its log odds. A model that is not the sum of its trees, such as
        one with a log link, raises `ValueError`.

        Parameters
        ----------
        model : fitted model
            From scikit-learn, a decision tree, random forest, extra trees or either kind of
            gradient boosting. From LightGBM or XGBoost, an estimator or a `Booster`. It may have
            been fitted with missing values, but not with categorical features. XGBoost takes a
            sparse matrix's zeros as missing, so if none of its splits tells 0 from 1, the spectrum
            is that of its predictions for sparse rows.
        max_order : int, optional
            Keep only the terms up to this order, whose coefficients are still exact. Deep trees on
            many bits need it, since a split at depth d has :math:`2^d` terms. The result is the
            closest function of that order on uniform bits. On skewed rows its predictions and
            Shapley values can be far from the model's.

        Examples
        --------
        >>> from sklearn.tree import DecisionTreeRegressor
        >>> from skewlearn import Spectrum
        >>> tree = DecisionTreeRegressor().fit([[0, 0], [0, 1], [1, 0], [1, 1]], [1, 2, 4, 9])
        >>> Spectrum.from_trees(tree, max_order=1)
        Spectrum({(): 4, (0,): -2.5, (1,): -1.5}, n_features=2)
        """
        if max_order is not None:
            checks.check_number("max_order", max_order, whole=True)
        reading = read_model(model)
        terms, values, _ = spectrum_of_ensemble(reading.trees, max_order)
        return _nonzero(cls, terms, values, reading.n_features, reading.feature_names)

    def to_tree(self, *, max_depth: int | None = None) -> DecisionTree:
        """A decision tree equal to f. Cut at `max_depth`, its leaves hold the means of f.

        >>> from skewlearn import Spectrum
        >>> print(Spectrum({(): 4, (1,): 1}, 2).to_tree())
        x1 = 0: 5
        x1 = 1: 3
        """
        if max_depth is not None:
            checks.check_number("max_depth", max_depth, whole=True)
        nodes = grow(self.arrays.terms, self.arrays.values, max_depth)
        return DecisionTree(*nodes, self.n_features, self.feature_names)

    def to_basis(
        self, basis: str, *, p: ArrayLike | None = None, reference: ArrayLike | None = None
    ) -> dict[Term, float]:
        r"""The coefficients of f in another basis.

        "products" are products of 0/1 bits: effects against a `reference` row, by default all
        zeros. "p-biased" are products of :math:`(p - x) / \sqrt{p (1 - p)}`, which are orthonormal
        when each bit is 1 with probability `p`.

        >>> from skewlearn import Spectrum
        >>> Spectrum.from_table([1, 2, 4, 9]).to_basis("products")
        {(): 1.0, (0,): 3.0, (1,): 1.0, (0, 1): 4.0}
        """
        offset, factor = _walsh_in_basis(basis, self, p, reference)
        found = lists.substitute(self.arrays.terms, self.arrays.values, offset, factor)
        return dict(_nonzero(Spectrum, *found, self.n_features, None).items())

    @classmethod
    def from_basis(
        cls,
        coefficients: Mapping[Term, float],
        n_features: int,
        basis: str,
        *,
        p: ArrayLike | None = None,
        reference: ArrayLike | None = None,
        feature_names: Iterable[str] | None = None,
    ) -> "Spectrum":
        """The inverse of `to_basis`."""
        given = cls(coefficients, n_features, feature_names=feature_names)
        offset, factor = _walsh_in_basis(basis, given, p, reference)
        terms, values, _ = given.arrays
        found = lists.substitute(terms, values, -offset / factor, 1 / factor)
        return _nonzero(cls, *found, n_features, given.feature_names)

    def __add__(self, other: Any) -> "Spectrum":
        if isinstance(other, numbers.Real):
            other = Spectrum({(): float(other)} if other else {}, self.n_features)
        if not isinstance(other, Spectrum):
            return NotImplemented
        names = shared_features(self, other)
        return from_arrays(_add(self.arrays, other.arrays), self.n_features, names, type(self))

    def __mul__(self, factor: Any) -> "Spectrum":
        if not isinstance(factor, numbers.Real):
            return NotImplemented
        terms, values, stderr = self.arrays
        values = checks.check_target(values * float(factor), len(self), "The scaled spectrum")
        if stderr is not None:
            stderr = stderr * abs(float(factor)) if factor else np.zeros(len(self))
        scaled = TermArrays(terms, values, stderr)
        return from_arrays(scaled, self.n_features, self.feature_names, type(self))

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> "Spectrum":
        return self * -1

    def __sub__(self, other: Any) -> "Spectrum":
        return self + -other

    def __rsub__(self, other: Any) -> "Spectrum":
        return -self + other

    def __truediv__(self, divisor: float) -> "Spectrum":
        return self * (1 / float(divisor))

    def __eq__(self, other: Any) -> bool:
        if not isinstance(other, Spectrum):
            return super().__eq__(other)
        difference = _add(self.arrays, TermArrays(other.arrays.terms, -other.arrays.values))
        return self.n_features == other.n_features and not difference.values.any()

    def __repr__(self) -> str:
        return f"Spectrum({super().__repr__()}, n_features={self.n_features})"


def from_arrays(
    arrays: TermArrays,
    n_features: int,
    feature_names: Iterable[str] | None = None,
    cls: type[Spectrum] = Spectrum,
) -> Spectrum:
    """The spectrum that takes over these arrays, unchecked. Its field `arrays` gives them back."""
    names = None if feature_names is None else tuple(map(str, feature_names))
    if names is not None and len(names) != n_features:
        raise ValueError(f"Give {n_features} feature names, one a column, not {len(names)}.")
    terms = np.ascontiguousarray(arrays.terms, np.int32)
    values = np.ascontiguousarray(arrays.values, float)
    spectrum = cls.__new__(cls)
    spectrum.arrays = TermArrays(terms, values, arrays.stderr)
    spectrum._n_features, spectrum._feature_names = int(n_features), names
    return spectrum


def mean_signs(spectrum: Spectrum, p: ArrayLike, names: Any = None) -> np.ndarray:
    """mu = 1 - 2p, for each of the spectrum's bits. They go by `names` if it has none."""
    p = checks.by_label(p, spectrum.feature_names or names)
    return 1 - 2 * checks.check_probabilities(p, spectrum.n_features)


def term_name(term: Term, feature_names: tuple[str, ...] | None) -> str:
    """Such as "cache × debug", or "x0 × x3" where the bits have no names."""
    names = (feature_names[bit] if feature_names else f"x{bit}" for bit in term)
    return " × ".join(names) or "constant"


def shared_features(a: Any, b: Any) -> tuple[str, ...] | None:
    """The feature names for the sum of two spectra or scans, which must be over the same bits."""
    if a.n_features != b.n_features:
        raise ValueError(
            f"Cannot add over {a.n_features} and {b.n_features} features. Use the same columns."
        )
    if a.feature_names and b.feature_names and a.feature_names != b.feature_names:
        raise ValueError("The feature names differ. Use the same columns, in the same order.")
    return a.feature_names or b.feature_names


def _add(a: TermArrays, b: TermArrays) -> TermArrays:
    return TermArrays(*collect(stack(a.terms, b.terms), np.append(a.values, b.values)))


def _nonzero(cls: Any, terms: np.ndarray, values: np.ndarray, n: int, names: Any) -> Spectrum:
    """The spectrum of a sorted list, less the non-constant terms that are 0."""
    kept = (values != 0) | (orders(terms) == 0)
    width = orders(terms[kept]).max(initial=0)
    return from_arrays(TermArrays(terms[kept, :width], values[kept]), n, names, cls)


def _walsh_in_basis(basis: str, f: Spectrum, p: Any, reference: Any) -> tuple[Any, Any]:
    """`offset` and `factor` such that psi_l = offset_l + factor_l v_l, for the basis's v_l.

    For "products", v_l is 1 where the bit differs from the reference, and 0 elsewhere. For
    "p-biased", v_l = (p_l - x_l) / sqrt(p_l (1 - p_l)), which is psi_l when p_l is a half.
    """
    checks.check_option("basis", basis, ("products", "p-biased"))
    n_features = f.n_features
    if basis == "products":
        if p is not None:
            raise ValueError('p belongs to the "p-biased" basis. "products" takes a reference.')
        row = np.zeros(n_features) if reference is None else reference
        row = np.asarray(checks.by_label(row, f.feature_names))
        if row.shape != (n_features,) or not np.isin(row, (0, 1)).all():
            raise ValueError(f"reference must be one row of {n_features} bits, each 0 or 1.")
        sign = 1 - 2 * row.astype(float)
        return sign, -2 * sign
    if p is None or reference is not None:
        raise ValueError('The "p-biased" basis needs p, the probability of a 1, and no reference.')
    p = checks.check_probabilities(checks.by_label(p, f.feature_names), n_features)
    if not ((p > 0) & (p < 1)).all():
        raise ValueError("The p-biased basis needs every p strictly between 0 and 1.")
    return 1 - 2 * p, 2 * np.sqrt(p * (1 - p))
