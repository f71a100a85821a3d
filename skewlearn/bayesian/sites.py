"""Terms that hold two letters of one site, which no sequence can.

Names such as V4A and V4G say which columns share a site. Without them the rows must show it: a
site is a run of adjacent columns that never meet in a row, though by chance they often would.
"""

import re
from collections.abc import Sequence
from itertools import combinations

import numpy as np
from scipy import sparse, stats

SUBSTITUTION = re.compile(r"(\D\d+)\D")  # As `encode_sequences` names them. The group is the site.
# Columns that should meet so often fail to by chance once in e^12, or 160,000, runs.
MANY_MEETINGS = 12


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
    """Which pairs of columns lie in a run that chance does not explain."""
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
    """How many pairs of ones each run would hold, were each row's ones dealt out at random.

    Rows keep their sizes, so a design that changes one bit at a time does not look like a site.
    """
    sizes = X.sum(axis=1)
    shares = X.sum(axis=0) / max(sizes.sum(), 1)

    def in_each_run(values: np.ndarray) -> np.ndarray:
        before = np.append(0, np.cumsum(values))
        return before[stops] - before[:-1]

    chance_in_run = in_each_run(shares) ** 2 - in_each_run(shares**2)
    return chance_in_run * (sizes @ (sizes - 1) / 2)


def _are_too_long_together(stops: np.ndarray, expected: np.ndarray) -> bool:
    """Whether the runs, laid end to end, show sites that are each too seldom changed to show alone.

    By chance, the meetings expected before a run's first are at most exponential with mean 1.
    """
    starts = [0]
    while stops[starts[-1]] < len(stops):
        starts.append(stops[starts[-1]])
    # The cap keeps one plain site from vouching for all the other runs.
    total = np.minimum(expected[starts], MANY_MEETINGS).sum()
    return bool(stats.gamma.logsf(total, len(starts)) < -MANY_MEETINGS)
