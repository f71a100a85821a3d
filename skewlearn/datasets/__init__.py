"""Small real data sets, and samplers of skewed bits."""

import gzip
from importlib import resources
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse as sp
from sklearn.utils import Bunch

from skewlearn._validation.checks import check_number, check_option, check_probabilities, generator
from skewlearn.walsh.spectrum import Spectrum

__all__ = ["NAMES", "load", "make_skewed", "skewed_bits"]

#: The data sets that `load` returns. The first five are the boosting paper's.
NAMES = ("gauss3", "thurber", "diabetes43", "ozone", "abalone", "ribozyme_f1u", "pard3")
_SHORT_NAMES = {"diabetes": "diabetes43", "ribozyme": "ribozyme_f1u"}


def load(name: str, return_X_y: bool = False, as_frame: bool = False) -> Any:
    """Load a bundled data set.

    Parameters
    ----------
    name : str
        One of `NAMES`. "gauss3", "thurber", "diabetes43" (or "diabetes"), "ozone" and "abalone"
        are the boosting paper's five sets. "ribozyme_f1u" (or "ribozyme") is a complete table over
        16 bits. "pard3" has one column of text: all 8,000 sequences of three amino acids, for
        `LandscapeRegressor`. Its bunch also has `stderr`, each measurement's standard error.
    return_X_y : bool
        Return `(X, y)` in place of a bunch with `data`, `target`, `feature_names`,
        `target_name` and `DESCR`, the set's credit.
    as_frame : bool
        Return pandas objects in place of arrays.

    Examples
    --------
    >>> from skewlearn import datasets
    >>> datasets.load("thurber").data.shape
    (37, 1)
    """
    name = _SHORT_NAMES.get(str(name).lower(), str(name).lower())
    check_option("name", name, NAMES)
    folder = resources.files(__name__)
    lines = gzip.decompress((folder / f"{name}.csv.gz").read_bytes()).decode().splitlines()
    *features, target = lines[0].split(",")
    extras = {}
    if name == "pard3":
        X = np.loadtxt(lines[1:], str, delimiter=",", usecols=[0], ndmin=2)
        extras["stderr"], y = np.loadtxt(lines[1:], delimiter=",", usecols=[1, 2]).T.copy()
        features.remove("stderr")
    else:
        table = np.loadtxt(lines[1:], delimiter=",")
        X, y = table[:, :-1].copy(), table[:, -1].copy()
    if as_frame:
        X, y = pd.DataFrame(X, columns=features), pd.Series(y, name=target)
    if return_X_y:
        return X, y
    notices = (folder / "NOTICE").read_text(encoding="utf-8").split("\n\n")
    credit = next(notice for notice in notices if notice.startswith(name))
    names = {"feature_names": features, "target_name": target}
    return Bunch(data=X, target=y, **names, DESCR=credit, **extras)


def skewed_bits(
    n_rows: int, n_features: int, p: ArrayLike, *, sparse: bool = False, random_state: Any = None
) -> Any:
    """Draw independent bits, each 1 with probability `p` (one number, or one for each column).

    The result is an int8 array or, with `sparse=True`, a CSR array of the same bits.

    Examples
    --------
    >>> from skewlearn import datasets
    >>> datasets.skewed_bits(2, 3, [0, 1, 0]).tolist()
    [[0, 1, 0], [0, 1, 0]]
    """
    check_number("n_rows", n_rows, 1, whole=True)
    check_number("n_features", n_features, 1, whole=True)
    rng = generator(random_state)
    # Drawing where the ones are costs time and memory in proportion to the ones alone.
    counts = rng.binomial(n_rows, check_probabilities(p, n_features))
    rows = np.concatenate([rng.choice(n_rows, count, replace=False) for count in counts])
    index = np.int32 if max(len(rows), n_rows) < 2**31 else np.int64
    starts = np.concatenate([[0], np.cumsum(counts)])
    parts = np.ones(len(rows), np.int8), rows.astype(index), starts.astype(index)
    X = sp.csc_array(parts, shape=(n_rows, n_features))
    return X.tocsr() if sparse else X.toarray(order="C")


def make_skewed(
    spectrum: Spectrum,
    n_rows: int,
    p: ArrayLike,
    *,
    noise: float = 0.0,
    sparse: bool = False,
    random_state: Any = None,
) -> tuple[Any, np.ndarray]:
    """Draw `X` by `skewed_bits`, and `y = spectrum.predict(X)` plus normal noise.

    `noise` is the noise standard deviation.
    """
    check_number("noise", noise)
    rng = generator(random_state)
    X = skewed_bits(n_rows, spectrum.n_features, p, sparse=sparse, random_state=rng)
    return X, spectrum.predict(X) + noise * rng.standard_normal(n_rows)
