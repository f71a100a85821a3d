"""A landscape as a laboratory measures it: any letters, through a floor and a ceiling."""

import numbers
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from skewlearn._validation import checks
from skewlearn._validation.diagnostics import describe_outliers
from skewlearn._validation.frames import check_columns
from skewlearn.gp.alphabet import Sequences, as_rows, learn_alphabet, warn_of_unseen_letters
from skewlearn.gp.effects import find_effects
from skewlearn.gp.inference import infer
from skewlearn.gp.measurements import MAX_ROWS, check_errors, relative_precisions, with_errors
from skewlearn.gp.model import calibrate
from skewlearn.gp.mutations import check_start

MIN_COMBINED = 0.1  # Of the rows, with several mutations. Only those can show a link.
MAX_LEVEL = 0.9999  # The time for an interval grows as its tails shrink.


class LandscapeRegressor(checks.Regressor, BaseEstimator):
    """A measured landscape over sites with any letters: y is a link of a latent value, plus noise.

    The latent is a Gaussian process: an additive function, plus interactions of every order. For a
    protein it learns what similar amino acids and neighbouring sites have in common, so it can
    predict substitutions that were not measured. The link rises from a floor to a ceiling, either
    of which is omitted if the data do not support it. The noise has heavy tails, and may differ
    between the two. All are learnt, so nothing needs tuning. The fit warns when its held-out errors
    show that the intervals cannot be trusted.

    Up to 2,000 distinct rows are solved exactly, and up to 300 average over the prior's variances.
    More get a global trend and local experts, which keep all orders. The exception is a scan of a
    long sequence with a few mutations to a row, which gets single effects and pairs. The limits are
    600,000 rows and 100,000 substitutions.

    Parameters
    ----------
    link : "auto" or "identity"
        "identity" turns the link off, so that y is the latent plus normal noise. "auto" does so too
        if nine rows in ten are single mutants, since a link shows only in how mutations combine.
    reference : str, list or dict, optional
        What `effects` are measured against: a sequence, a label for each column, or labels by
        column name. By default it has each site's commonest letter. It changes no prediction.
    start : int
        The number of a sequence's first site.
    random_state : int, Generator or None
        It chooses the rows on which tuning starts, and any draws of the variances.
    verbose : bool
        Show a progress bar.

    Attributes
    ----------
    max_order_ : int
        The most sites that can interact in this fit.
    variance_by_order_ : ndarray
        The fractions of the variance of `latent` that involve 1, 2, ... sites, up to 16, when each
        letter is drawn independently and as often as it is in the rows. What the rows do not show
        is shrunk towards 0, so few rows understate the high orders. Its first use takes seconds,
        or minutes for very many rows.
    reference_ : str or list
        The reference that `effects` uses.
    floor_, ceiling_ : float
        Where the link levels off, in the units of y. Infinite if it does not.
    landscape_ : object
        The fitted model, which the methods read.
    n_features_in_, feature_names_in_
        The number of sites, and their names if X was a table that had any.

    Examples
    --------
    >>> from itertools import product
    >>> from skewlearn import LandscapeRegressor
    >>> X = ["".join(letters) for letters in product("ACGT", repeat=3)]
    >>> y = [min(2 * (x[0] == "G") + x.count("T"), 2.5) for x in X]
    >>> effects = LandscapeRegressor(reference="AAA").fit(X, y).effects()
    >>> effects.nlargest(1, "effect")[["name", "effect"]].round(1).to_numpy().tolist()
    [['A1G', 2.0]]
    """

    def __init__(
        self,
        *,
        link: str = "auto",
        reference: Any = None,
        start: int = 1,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.link = link
        self.reference = reference
        self.start = start
        self.random_state = random_state
        self.verbose = verbose

    @checks.atomic
    def fit(self, X: Any, y: Any, *, y_err: Any = None) -> Self:
        """Fit aligned sequences, or a table with a column of labels for each site.

        `y_err` is each row's known standard error. It is added to the noise that the fit learns.
        Replicates may be separate rows. Exact copies count once, unless independent rows would give
        them.
        """
        checks.check_option("link", self.link, ("auto", "identity"))
        start, rng = check_start(self.start), checks.generator(self.random_state)
        if hasattr(X, "__len__") and not sparse.issparse(X):  # Before they are read.
            _check_rows(len(X))
        checks.check_row_order(X, y, None, y_err=y_err)
        table = as_rows(X)
        n_rows = _check_rows(table.shape[0])
        targets, errors = checks.check_target(y, n_rows), check_errors(y_err, n_rows)
        self._check_sites(table, reset=True)

        alphabet, rows = learn_alphabet(table, self.reference, start)
        del table
        with_letters = sparse.hstack([rows, rows @ alphabet.to_letters], format="csr")
        outliers = describe_outliers(with_letters, targets, relative_precisions(errors), y, X)
        data = with_errors(rows, targets, errors, rng)
        del rows, with_letters
        has_link = self.link == "auto" and np.mean(np.diff(data.rows.indptr) > 1) > MIN_COMBINED
        found = infer([data], alphabet, bool(has_link), rng, self.verbose)
        self.landscape_, warning = calibrate(alphabet, found)
        checks.warn(outliers or warning)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The mean of y at each row. It allows for what is not known of the latent there."""
        rows = self._encode(X)
        return self.landscape_.mean(rows)

    def predict_interval(self, X: Any, level: float = 0.95) -> np.ndarray:
        """Bounds, with shape (rows, 2), on a new measurement as noisy as those that were fitted."""
        if not isinstance(level, numbers.Real) or not 0 < float(level) <= MAX_LEVEL:
            raise ValueError(
                f"level={level!r} must be above 0 and at most {MAX_LEVEL}, as 0.95 is."
            )
        rows = self._encode(X)
        return self.landscape_.interval(rows, float(level))

    def latent(self, X: Any, return_std: bool = False) -> Any:
        """The latent, and its standard deviation if asked. It is y where the link is steepest."""
        rows = self._encode(X)
        mean, variance = self.landscape_.posterior.contrast([rows])
        offset, unit = self.landscape_.latent_scale
        latent = offset + unit * mean
        return (latent, unit * np.sqrt(variance)) if return_std else latent

    def effects(self, order: int = 1, *, untested: bool = False) -> Any:
        """A DataFrame of `name`, `effect` and `stderr`, on the latent scale, against the reference.

        A pair's effect is f(both) - f(one) - f(other) + f(neither), and so on for higher orders. If
        there are over 25,000 sets of this order, it lists those that some row holds. A name is such
        as `A12G × K40R` or, for a table, `cache=on × threads=8`.

        With `untested`, it also lists the letters that no row has at a site: those that occur at
        other sites of the sequences or, for a protein, every amino acid.

        Fit the reference's own row too. Where all rows have as many mutations, nothing else fixes
        a shift that is common to the single effects, so their errors are wide. Single mutants alone
        show no effect at all, and raise an error.
        """
        check_is_fitted(self)
        sites, letters, effect, stderr = find_effects(self.landscape_, order, untested)
        name = self.landscape_.alphabet.name
        sets = zip(sites.tolist(), letters.tolist(), strict=True)
        names = [" × ".join(map(name, *substitutions)) for substitutions in sets]
        return pd.DataFrame({"name": names, "effect": effect, "stderr": stderr})

    @property
    def max_order_(self) -> int:
        """The most sites that can interact in this fit."""
        check_is_fitted(self)
        return self.landscape_.max_order

    @property
    def variance_by_order_(self) -> np.ndarray:
        """The fractions of the latent's variance that involve 1, 2, ... sites."""
        check_is_fitted(self)
        return self.landscape_.variance_fractions.copy()

    @property
    def reference_(self) -> str | list[str]:
        """The reference that `effects` uses."""
        check_is_fitted(self)
        alphabet = self.landscape_.alphabet
        return "".join(alphabet.reference) if alphabet.are_sequences else list(alphabet.reference)

    @property
    def floor_(self) -> float:
        """The y at which the link levels off below."""
        check_is_fitted(self)
        return self.landscape_.ends[0]

    @property
    def ceiling_(self) -> float:
        """The y at which the link levels off above."""
        check_is_fitted(self)
        return self.landscape_.ends[1]

    def _check_sites(self, X: Any, *, reset: bool) -> None:
        if not isinstance(X, Sequences):
            check_columns(self, X, reset=reset)
        elif reset:
            self.n_features_in_ = X.shape[1]
            self.__dict__.pop("feature_names_in_", None)
        elif X.shape[1] != self.n_features_in_:
            raise ValueError(
                f"The sequences have length {X.shape[1]}, but the fit had {self.n_features_in_} "
                "sites. Align them with those that were fitted."
            )

    def _encode(self, X: Any) -> sparse.csr_array:
        check_is_fitted(self)
        alphabet = self.landscape_.alphabet
        X = as_rows(X, in_one_column=alphabet.are_sequences)
        self._check_sites(X, reset=False)
        rows = alphabet.encode(X)
        warn_of_unseen_letters(alphabet, rows)
        return rows

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.string = tags.input_tags.categorical = True
        return tags


def _check_rows(n_rows: int) -> int:
    checks.check_size(
        n_rows, MAX_ROWS, "rows", "Average any replicates, or draw a sample of the rows."
    )
    return n_rows
