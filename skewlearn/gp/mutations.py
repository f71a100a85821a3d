"""Lists of mutations, in the notations that laboratories and databases use, as sequences."""

import numbers
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skewlearn.gp.sequences import as_letters, check_one_column

NAMES = (
    "ALA CYS ASP GLU PHE GLY HIS ILE LYS LEU MET ASN PRO GLN ARG SER THR VAL TRP TYR SEC XAA TER"
)
CODES = dict(zip(NAMES.split(), "ACDEFGHIKLMNPQRSTVWYUX*", strict=True)) | {"DEL": "-"}
LETTER = "|".join([*CODES, "[A-Z*-]"])
SUBSTITUTION = re.compile(rf"({LETTER})(-?[0-9]+)({LETTER}|=)")
DELETION = re.compile(rf"({LETTER})([0-9]+)_({LETTER})([0-9]+)DEL")
# HGVS puts an accession and "p." in front, brackets around a list, and parentheses around a guess.
WRAPPING = re.compile(r"^(\S+_\S+:)?P\.\[?|\]$|\bP\.|[()]")
SEPARATORS = re.compile(r"[:,;/+\s]+")
NO_MUTATION = ("", "WT", "=", "_WT", "_SY")
MAX_SHIFTS_NAMED = 3
MAX_DELETED = 10**5  # Longer than any protein.


class Mutation(NamedTuple):
    """A12G has the old letter A, the site 12 and the new letter G. "" is any old letter."""

    old: str
    site: int
    new: str


def apply_mutations(mutations: Iterable[Any], reference: str, *, start: int = 1) -> list[str]:
    """Turn lists of mutations, such as "A12G:K40R", into sequences.

    Parameters
    ----------
    mutations : iterable of str
        One list for each row, in either case, with any of ":,;/+" or spaces between. A mutation is
        written as `K2R`, or in HGVS protein notation with letters or three-letter names:
        `p.Lys2Arg`, `p.(K2R)`, `p.[Ala1Gly;Lys2Arg]`. A stop (`K2*`, `p.Lys2Ter`) becomes "*" and a
        deletion (`K2-`, `p.Lys2del`, `p.Lys2_Leu3del`) becomes "-": each is one more letter at its
        site, and the letters after it stay as they are. `wt`, an empty cell, a synonymous variant
        (`K2=`, `p.=`) and MaveDB's `_wt` and `_sy` give the reference. Insertions and frameshifts
        are refused, since they break the alignment.
    reference : str
    start : int
        The number of the reference's first letter.

    Examples
    --------
    >>> from skewlearn import apply_mutations
    >>> apply_mutations(["M1V", "p.[Lys2Ter;Leu3Pro]", "wt"], "MKL")
    ['VKL', 'M*P', 'MKL']
    """
    check_one_column(mutations, "mutations")
    reference, start = as_letters(reference, "The reference"), check_start(start)
    cells = mutations.to_pylist() if hasattr(mutations, "to_pylist") else list(mutations)
    if len(cells) > 1 and all(pd.isna(cell) is True or not str(cell).strip() for cell in cells):
        raise ValueError(
            "Every cell of mutations is empty. Check that it is the right column; if all the rows "
            "are the reference, write 'wt'."
        )
    known: dict[str, list[Mutation]] = {}  # Most recur many times, and each is read once.
    rows = [_parse(cell, row, known) for row, cell in enumerate(cells)]
    _check_against(reference, start, set().union(*known.values()), rows)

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


def names_mutations(text: str) -> bool:
    """Whether the text starts as a list of mutations does."""
    text = text.strip().upper()
    return text.startswith("P.") or bool(_read(_words(text)[0]))


def _words(text: str) -> list[str]:
    return SEPARATORS.split(WRAPPING.sub("", text))


def _read(word: str) -> list[Mutation]:
    """The changes that one name stands for, or none if it cannot be read."""
    if match := SUBSTITUTION.fullmatch(word):
        old, new = (CODES.get(name, name) for name in match.group(1, 3))
        return [Mutation(old, int(match[2]), old if new == "=" else new)]
    if match := DELETION.fullmatch(word):
        sites = range(int(match[2]), int(match[4]) + 1)[:MAX_DELETED]
        ends = {int(match[at + 1]): CODES.get(match[at], match[at]) for at in (1, 3)}
        return [Mutation(ends.get(site, ""), site, "-") for site in sites]
    return []


def _parse(cell: Any, row: int, known: dict[str, list[Mutation]]) -> list[Mutation]:
    if isinstance(cell, list | tuple | np.ndarray):
        cell = " ".join(as_letters(item, f"A mutation in row {row}") for item in cell)
    # Readers of CSV files turn an empty cell into a missing value.
    text = "" if pd.isna(cell) is True else as_letters(cell, f"The list in row {row}")
    by_site: dict[int, Mutation] = {}
    for word in _words(text):
        if word not in NO_MUTATION and word not in known:
            known[word] = _read(word)
            if not known[word]:
                raise ValueError(
                    f"Cannot read {word!r} in row {row}. Write a substitution, stop or deletion as "
                    "A12G, p.Ala12Gly, A12* or p.Ala12del, and no mutation as 'wt'. Drop the rows "
                    "that have an insertion or a frameshift."
                )
        for mutation in known.get(word, ()):
            if by_site.setdefault(mutation.site, mutation) != mutation:
                raise ValueError(
                    f"{text!r} in row {row} changes site {mutation.site} twice. Keep one."
                )
    return list(by_site.values())


def _check_against(
    reference: str, start: int, distinct: set[Mutation], rows: list[list[Mutation]]
) -> None:
    """Refuse the first mutation whose old letter is not the reference's, and look for a shift."""

    def fits(mutation: Mutation, first: int) -> bool:
        place = mutation.site - first
        return 0 <= place < len(reference) and mutation.old in (reference[place], "")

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
