"""Sequences: to bits, and back to the sites that those bits belong to.

No sequence holds two letters of one site, so such terms are impossible. Names such as V4A and V4G
show which columns share a site. Without them, a site is a run of adjacent columns that never occur
together, though independent columns often would.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import combinations
from typing import Any

import numpy as np
from scipy import sparse, stats

from skewlearn._validation.checks import check_option

LETTERS = 2**21  # More than Unicode has, so position * LETTERS + letter names a substitution.

SUBSTITUTION = re.compile(r"(\D\d+)\D")  # As `encode_sequences` names them. The group is the site.
# Independent columns expected to co-occur so often fail to once in e^12, or 160,000, runs.
MANY_MEETINGS = 12


def encode_sequences(
    sequences: Iterable[str],
    reference: str,
    *,
    feature_names: Iterable[str] | None = None,
    handle_unknown: str = "error",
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
        The columns to use, such as those of the training rows. By default there is a column for
        each substitution that occurs.
    handle_unknown : {"error", "ignore"}
        For a substitution that is not in `feature_names`: raise an error, or read that position
        as the reference.

    Examples
    --------
    >>> from skewlearn import encode_sequences
    >>> X, names = encode_sequences(["AC", "AT", "GC", "GT"], "AC")
    >>> names, X.toarray().tolist()
    (['A1G', 'C2T'], [[0, 0], [0, 1], [1, 0], [1, 1]])
    """
    check_option("handle_unknown", handle_unknown, ("error", "ignore"))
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
    if unknown and handle_unknown == "error":
        raise ValueError(
            f"{len(unknown)} substitutions, such as {unknown[0]}, are not in feature_names. Drop "
            "those sequences, or pass handle_unknown='ignore' to read them as the reference there."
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


def are_impossible(
    terms: np.ndarray, X: sparse.csr_array, names: Sequence[str] | None
) -> np.ndarray:
    """Whether each term holds two columns of one site, given the distinct rows."""
    impossible = np.zeros(len(terms), bool)
    if terms.shape[1] < 2:
        return impossible
    meet = (X.T @ X).toarray() > 0
    same_site = None if names is None else _sites_by_name(names, meet)
    if same_site is None:
        same_site = _sites_by_rows(X, meet)
    for earlier, later in combinations(terms.T, 2):
        impossible |= (later >= 0) & same_site[earlier, later]
    return impossible


def _sites_by_name(names: Sequence[str], meet: np.ndarray) -> np.ndarray | None:
    """Which pairs of columns share a site; or None, if these are not names of substitutions."""
    matches = [SUBSTITUTION.fullmatch(str(name).upper()) for name in names]
    sites = np.array([match[1] for match in matches if match])
    if len(sites) < len(names):
        return None
    same_site = np.equal.outer(sites, sites)
    return None if np.triu(same_site & meet, 1).any() else same_site


def _sites_by_rows(X: sparse.csr_array, meet: np.ndarray) -> np.ndarray:
    """Which pairs of columns lie in a run too long for independent columns."""
    stops = _run_stops(meet)
    expected = _expected_meetings(X, stops)
    is_site = expected >= MANY_MEETINGS
    if _are_too_long_together(stops, expected):
        is_site[:] = True
    # Runs may overlap, where a rare letter happens not to meet those of the next site.
    same_site = np.zeros_like(meet)
    for start in np.flatnonzero(is_site):
        same_site[start : stops[start], start : stops[start]] = True
    return same_site


def _run_stops(meet: np.ndarray) -> np.ndarray:
    """Where the longest run from each column stops: at the first to meet an earlier one of it."""
    meets_later = np.triu(meet, 1)
    first_met = np.where(meets_later.any(axis=1), meets_later.argmax(axis=1), len(meet))
    return np.minimum.accumulate(first_met[::-1])[::-1]


def _expected_meetings(X: sparse.csr_array, stops: np.ndarray) -> np.ndarray:
    """How many pairs of ones each run would hold, were each row's ones placed at random.

    Rows keep their sizes, so a design that changes one bit at a time does not look like a site.
    """
    sizes = X.sum(axis=1)
    frequencies = X.sum(axis=0) / max(sizes.sum(), 1)

    def in_each_run(values: np.ndarray) -> np.ndarray:
        before = np.append(0, np.cumsum(values))
        return before[stops] - before[:-1]

    pair_probability = in_each_run(frequencies) ** 2 - in_each_run(frequencies**2)
    return pair_probability * (sizes @ (sizes - 1) / 2)


def _are_too_long_together(stops: np.ndarray, expected: np.ndarray) -> bool:
    """Whether the runs, laid end to end, show sites that are each too seldom changed to show alone.

    Under independence, the meetings expected before a run's first are at most standard exponential.
    """
    starts = [0]
    while stops[starts[-1]] < len(stops):
        starts.append(stops[starts[-1]])
    # The cap keeps one obvious site from making all the other runs significant.
    total = np.minimum(expected[starts], MANY_MEETINGS).sum()
    return bool(stats.gamma.logsf(total, len(starts)) < -MANY_MEETINGS)
