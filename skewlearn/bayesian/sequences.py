"""Sequences as bits: one column for each substitution."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy import sparse

from skewlearn._shared.checks import warn

LETTERS = 2**21  # More than Unicode has, so position * LETTERS + letter names a substitution.


def encode_sequences(
    sequences: Iterable[str], reference: str, *, feature_names: Iterable[str] | None = None
) -> tuple[sparse.csr_array, list[str]]:
    """Turn aligned sequences into a sparse 0/1 matrix and its columns' names.

    The column `A12G` is 1 where position 12, counting from 1, has G in place of the reference's
    A. Letter case and surrounding spaces are ignored.

    This is for the estimators that take bits. For a measured landscape, give the sequences
    themselves to `LandscapeRegressor`, which knows that a site's letters exclude each other, and
    allows for an assay's floor and ceiling.

    Parameters
    ----------
    sequences : iterable of str
        Each as long as the reference.
    reference : str
    feature_names : list of str, optional
        The columns to use, such as those of the training rows. Any other substitution is left
        out, with a warning. By default there is a column for each substitution that occurs.

    Examples
    --------
    >>> from skewlearn import encode_sequences
    >>> X, names = encode_sequences(["AC", "AT", "GC", "GT"], "AC")
    >>> names, X.toarray().tolist()
    (['A1G', 'C2T'], [[0, 0], [0, 1], [1, 0], [1, 1]])
    """
    check_one_column(sequences, "sequences")
    reference = as_letters(reference, "The reference")
    codes, starts = [], [0]
    for row, sequence in enumerate(sequences):
        letters = as_letters(sequence, f"The sequence in row {row}")
        if len(letters) != len(reference):
            raise ValueError(
                f"The sequence in row {row} has length {len(letters)}, but the reference has "
                f"{len(reference)}. Align the sequences first, with '-' for gaps."
            )
        pairs = enumerate(zip(reference, letters, strict=True))
        codes += [at * LETTERS + ord(new) for at, (old, new) in pairs if old != new]
        starts.append(len(codes))

    seen, found = np.unique(np.array(codes, np.int64), return_inverse=True)
    places = (divmod(code, LETTERS) for code in seen.tolist())
    seen_names = [f"{reference[at]}{at + 1}{chr(letter)}" for at, letter in places]
    names = seen_names if feature_names is None else list(map(str, feature_names))
    columns = _columns(names, reference)
    unknown = [name for name in seen_names if name not in columns]
    if unknown:
        warn(
            f"{len(unknown)} substitutions, such as {unknown[0]}, are not in feature_names and "
            "were left out: those positions are read as the reference."
        )
    column = np.array([columns.get(name, -1) for name in seen_names], np.int32)[found]
    rows = np.repeat(np.arange(len(starts) - 1, dtype=np.int32), np.diff(starts))
    ones = np.ones((column >= 0).sum()), (rows[column >= 0], column[column >= 0])
    return sparse.csr_array(ones, shape=(len(starts) - 1, len(names)), dtype=np.int32), names


def check_one_column(texts: Any, name: str) -> None:
    """Refuse one string, or a table, where a string for each row is needed."""
    is_table = len(getattr(texts, "shape", ())) > 1
    if isinstance(texts, str | bytes | dict) or is_table:
        raise ValueError(f"{name} must be a list or a single column of strings, one a row.")


def as_letters(text: Any, what: str) -> str:
    """Text in capitals, without the spaces around it. `what` names it in an error."""
    if not isinstance(text, str | bytes):
        raise ValueError(f"{what} is {text!r}, not a string. Drop it, or convert it with str().")
    return (text.decode() if isinstance(text, bytes) else text).strip().upper()


def _columns(names: list[str], reference: str) -> dict[str, int]:
    """Each name's column, if all are distinct substitutions of this reference."""
    for name, count in Counter(name.upper() for name in names).items():
        at = int(name[1:-1]) if name[1:-1].isdecimal() else 0
        if count > 1 or not 0 < at <= len(reference) or reference[at - 1] != name[0]:
            raise ValueError(
                f"The feature name {name!r} is repeated, or does not fit this reference. Pass the "
                "names that encode_sequences returned for the same reference."
            )
    return {name.upper(): column for column, name in enumerate(names)}
