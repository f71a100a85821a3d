"""Lists of mutations, as people write them, turned into whole sequences."""

import numbers
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from skewlearn._shared.columns import is_missing
from skewlearn.bayesian.sequences import as_letters, check_one_column

MUTATION = re.compile(r"([A-Z*-])(-?[0-9]+)([A-Z*-])")
SEPARATORS = re.compile(r"[:,;\s]+")
NO_MUTATION = ("", "WT")
MAX_SHIFTS_NAMED = 3


class Mutation(NamedTuple):
    """A12G has the old letter A, the site 12 and the new letter G."""

    old: str
    site: int
    new: str


def apply_mutations(mutations: Iterable[Any], reference: str, *, start: int = 1) -> list[str]:
    """Turn lists of mutations, such as "A12G:K40R", into sequences.

    Parameters
    ----------
    mutations : iterable of str
        One list for each row, in either case, with any of ":", ",", ";" or spaces between. "wt" or
        an empty cell is the reference itself. "*" is a stop and "-" a gap: each is one more letter
        at its site, and the letters after it stay as they are.
    reference : str
    start : int
        The number of the reference's first letter.

    Examples
    --------
    >>> from skewlearn import apply_mutations
    >>> apply_mutations(["M1V", "k2*, l3p", "wt"], "MKL")
    ['VKL', 'M*P', 'MKL']
    """
    check_one_column(mutations, "mutations")
    reference, start = as_letters(reference, "The reference"), check_start(start)
    cells = mutations.to_pylist() if hasattr(mutations, "to_pylist") else mutations
    known: dict[str, Mutation] = {}  # Most recur many times, and each is read once.
    rows = [_parse(cell, row, known) for row, cell in enumerate(cells)]
    _check_against(reference, start, set(known.values()), rows)

    sequences = []
    for changes in rows:
        letters = list(reference)
        for _, site, new in changes:
            letters[site - start] = new
        sequences.append("".join(letters))
    return sequences


def check_start(start: Any) -> int:
    """The number of a first site. It may be 0 or negative, as before the start of a gene."""
    if isinstance(start, bool) or not isinstance(start, numbers.Integral):
        raise ValueError(f"start={start!r} is not allowed. Give the number of the first site.")
    return int(start)


def _parse(cell: Any, row: int, known: dict[str, Mutation]) -> list[Mutation]:
    if isinstance(cell, list | tuple | np.ndarray):
        cell = " ".join(as_letters(item, f"A mutation in row {row}") for item in cell)
    # Readers of CSV files turn an empty cell into a missing value.
    text = "" if is_missing(cell) else as_letters(cell, f"The list in row {row}")
    by_site: dict[int, Mutation] = {}
    for word in SEPARATORS.split(text):
        if word in NO_MUTATION:
            continue
        if word not in known:
            if not (match := MUTATION.fullmatch(word)):
                raise ValueError(
                    f"Cannot read {word!r} in row {row}. Write a mutation as its old letter, site "
                    "and new letter, such as A12G or A12*, and no mutation as 'wt'."
                )
            known[word] = Mutation(match[1], int(match[2]), match[3])
        mutation = known[word]
        if by_site.setdefault(mutation.site, mutation) != mutation:
            raise ValueError(
                f"{text!r} in row {row} changes site {mutation.site} twice. Keep one of the two."
            )
    return list(by_site.values())


def _check_against(
    reference: str, start: int, distinct: set[Mutation], rows: list[list[Mutation]]
) -> None:
    """Refuse the first mutation whose old letter is not the reference's, and look for a shift."""

    def fits(mutation: Mutation, first: int) -> bool:
        place = mutation.site - first
        return 0 <= place < len(reference) and reference[place] == mutation.old

    wrong = {mutation for mutation in distinct if not fits(mutation, start)}
    if not wrong:
        return
    row, (old, site, new) = next((r, m) for r, held in enumerate(rows) for m in held if m in wrong)
    found = f"runs from site {start} to {start + len(reference) - 1}"
    if 0 <= site - start < len(reference):
        found = f"has {reference[site - start]} at site {site}"

    possible = sorted(range(site - len(reference) + 1, site + 1), key=lambda s: abs(s - start))
    shifts = [first for first in possible if all(fits(mutation, first) for mutation in distinct)]
    remedy = "Check that row, the reference, and `start`, the number of its first letter."
    if shifts:
        starts = " or ".join(f"start={first}" for first in shifts[:MAX_SHIFTS_NAMED])
        remedy = f"Every mutation fits with {starts}."
    raise ValueError(
        f"{old}{site}{new} in row {row} does not fit the reference, which {found}. {remedy}"
    )
