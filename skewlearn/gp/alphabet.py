"""Sequences, or a table of labels, encoded as a sparse matrix of substitutions.

At each site the commonest letter has code 0, the other letters that the fit saw have codes 1, 2,
..., and any letter that it never saw has the next. Each code but 0 has a column, site by site. So a
row has a 1 wherever it differs from the commonest letters, whatever reference the user names.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from skewlearn._threads import blocks
from skewlearn._validation.checks import check_size, check_unmasked, warn
from skewlearn._validation.columns import LABELS, PLAIN_NUMBER, Format, read_columns
from skewlearn._validation.frames import Column, as_frame, as_table, column_names, columns_of
from skewlearn.gp.sequences import MUTATION, SEPARATORS, as_letters

LARGEST_ALPHABET = 25  # The amino acids, a stop and a gap are fewer.
FEW_FRACTIONS = 8  # So many values that are not whole may well be the settings of an option.
TEXT_CELLS = 2**24  # Letters turned into bytes at once.
WHOLE_DECIMAL = re.compile(r"^(-?\d+)\.0+$")
USE_MUTATIONS = "If they are lists such as 'A12G:K40R', pass them through apply_mutations."

MAX_SUBSTITUTIONS = 6000  # A system of that size takes 0.3 GB, and some seconds to solve.
MAX_MUTATIONS = 6 * 10**7  # Over all rows: a hundred to a row, at the most rows.
MANY_ROWS = 20  # Of fewer, most may well be meant to try a new letter.
USE_BOOSTER = "For continuous numbers, use MultiscaleBoostRegressor."


class Site(NamedTuple):
    """One site of some rows: row i holds labels[cells[i]]."""

    labels: list[str]
    cells: np.ndarray
    is_continuous: bool = False


class Sequences(NamedTuple):
    """Aligned sequences as bytes, one row for each site."""

    by_site: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        """Rows by sites, as for a table."""
        return self.by_site.shape[::-1]


def as_rows(X: Any, in_one_column: bool | None = None) -> Any:
    """X as `Sequences`, or as a table of labels, which may be sparse.

    `in_one_column` says whether a table of a single column holds sequences. By default it does if
    its strings have one length, and are too many for one site's labels or seldom repeat.
    """
    check_unmasked(X, "X")
    if sparse.issparse(X) and X.ndim == 2 and all(X.shape):
        return sparse.csc_array(X if X.dtype == bool else X.astype(float))
    if isinstance(X, str | bytes | Mapping):
        raise ValueError("X must be a list of sequences, one a row, or a table of labels.")
    is_flat = as_frame(X) is None and getattr(X, "ndim", 1) == 1 and isinstance(X, Iterable)
    if is_flat:
        X = X.to_pylist() if hasattr(X, "to_pylist") else list(X)
        if any(isinstance(row, str | bytes) for row in X):
            return _read_sequences(X)
    table = as_table(X)
    if table.shape[1] == 1 and in_one_column is not False:
        cells = columns_of(table)[0].cells.tolist()
        texts = {cell for cell in cells if isinstance(cell, str | bytes)}
        lengths = {len(text.strip()) for text in texts}
        is_aligned = len(lengths) == 1 and min(lengths) > 1
        if in_one_column or (is_aligned and len(texts) > min(LARGEST_ALPHABET, len(cells) / 2)):
            return _read_sequences(cells)
    return table


def sites_of(X: Any) -> Iterator[Site]:
    """Each site of rows that `as_rows` has checked."""
    if isinstance(X, Sequences):
        return map(_letters_as_site, X.by_site)
    if sparse.issparse(X):  # One column at a time is made dense.
        columns = (Column(at, X[:, [at]].toarray().ravel()) for at in range(X.shape[1]))
        return map(_column_as_site, columns)
    return map(_column_as_site, columns_of(X))


def as_labels(cells: np.ndarray) -> list[str | None]:
    """Cells as text, or None if missing. True, 1, 1.0 and "1" are one label."""
    if cells.dtype.kind == "f":  # Through text, so that 0.1 is the same in any precision.
        cells = cells.astype(str).astype(float)
    labels = read_columns(cells[:, None], [Format(LABELS)])[0]
    plain = {label: label and WHOLE_DECIMAL.sub(r"\1", label) for label in set(labels)}
    return list(map((plain | {"False": "0", "True": "1"}).get, labels))


def _read_sequences(texts: list[Any]) -> Sequences:
    if not all(type(text) is str for text in texts):
        texts = [as_letters(text, f"The sequence in row {row}") for row, text in enumerate(texts)]
    length = len(texts[0].strip())
    if all(map(_is_mutations, texts)) or not length:
        raise ValueError(f"X should hold whole sequences, not {texts[0]!r}. {USE_MUTATIONS}")
    by_site = np.empty((length, len(texts)), np.uint8)
    for rows in blocks(len(texts), TEXT_CELLS / length):
        block = [text.strip() for text in texts[rows]]
        for row, text in enumerate(block, rows.start):
            if len(text) != length:
                raise ValueError(
                    f"The sequence in row {row} has length {len(text)}, but the first has "
                    f"{length}. Align the sequences, with '-' for gaps. {USE_MUTATIONS}"
                )
            if not text.isascii():
                raise ValueError(
                    f"The sequence in row {row} has a letter that is not ASCII. Replace it, or "
                    "pass a table with a column for each site."
                )
        letters = np.frombuffer("".join(block).encode().upper(), np.uint8)
        by_site[:, rows] = letters.reshape(-1, length).T
    return Sequences(by_site)


def _is_mutations(text: str) -> bool:
    return all(map(MUTATION.fullmatch, SEPARATORS.split(text.strip().upper())))


def _letters_as_site(letters: np.ndarray) -> Site:
    occurs = np.bincount(letters) > 0
    return Site(list(map(chr, np.flatnonzero(occurs))), (np.cumsum(occurs) - 1)[letters])


def _column_as_site(column: Column) -> Site:
    """Only the distinct cells are turned into text."""
    name, cells, order = column
    if cells.dtype == object:
        cells = np.array(as_labels(cells), object)
        places = {label: place for place, label in enumerate(dict.fromkeys(cells))}
        distinct, which = np.array(list(places), object), np.fromiter(map(places.get, cells), int)
    else:
        distinct = np.unique(cells)
        which = np.searchsorted(distinct, cells)
    texts = as_labels(distinct)
    for place, text in enumerate(texts):
        if text is None or (cells.dtype.kind == "f" and np.isinf(distinct[place])):
            raise ValueError(
                f"Column {name!r} has a missing value (NaN) or infinity in row "
                f"{np.argmax(which == place)}. Drop that row, or fill in a label such as 'off'."
            )
    labels = [str(text).strip() for text in texts]
    return Site(labels, which, order is None and _are_continuous(labels))


def _are_continuous(labels: list[str]) -> bool:
    if len(labels) <= FEW_FRACTIONS or not all(map(PLAIN_NUMBER.fullmatch, labels)):
        return False
    n_fractions = sum(not float(label).is_integer() for label in labels)
    return len(labels) > LARGEST_ALPHABET or n_fractions > FEW_FRACTIONS


@dataclass(eq=False)
class Alphabet:
    """Each site's name, its letters in the order of their codes, and the reference's letter."""

    sites: list[str]
    letters: list[list[str]]
    reference: list[str]
    are_sequences: bool

    @cached_property
    def starts(self) -> np.ndarray:
        """Each site's first column, and then the number of columns."""
        return np.cumsum([0, *map(len, self.letters)])

    @cached_property
    def site_of(self) -> np.ndarray:
        """Each column's site."""
        return np.repeat(np.arange(len(self.sites)), np.diff(self.starts))

    @cached_property
    def is_seen(self) -> np.ndarray:
        """Whether each column is a letter that the fit saw: all are but each site's last."""
        return np.append(self.site_of[1:] == self.site_of[:-1], False)

    @cached_property
    def has_several(self) -> np.ndarray:
        """Whether each site has more than one substitution."""
        return np.diff(self.starts) > 2

    @cached_property
    def letter_of(self) -> np.ndarray:
        """Each column's letter, which is empty if it was never seen."""
        return np.array([letter for known in self.letters for letter in [*known[1:], ""]], object)

    def code(self, site: int, label: str) -> int:
        """A label's code. One that was never seen may be a known one in another letter case."""
        known = self.letters[site]
        if label in known:
            return known.index(label)
        folded = [letter.casefold() for letter in known]
        return folded.index(label.casefold()) if label.casefold() in folded else len(known)

    def encode(self, X: Any) -> sparse.csr_array:
        """The substitutions in rows that `as_rows` has checked."""
        codes = (
            np.array([self.code(at, label) for label in site.labels])[site.cells]
            for at, site in enumerate(sites_of(X))
        )
        return _substitutions([_changes(column) for column in codes], self.starts, X.shape[0])

    def decode(self, rows: sparse.csr_array) -> np.ndarray:
        """The code of each row's letter at each site."""
        codes = np.zeros((rows.shape[0], len(self.sites)), np.int16)
        row, column = rows.nonzero()
        codes[row, self.site_of[column]] = column - self.starts[self.site_of[column]] + 1
        return codes

    def encode_codes(self, codes: np.ndarray) -> sparse.csr_array:
        """The reverse of `decode`."""
        return _substitutions([_changes(column) for column in codes.T], self.starts, len(codes))

    def name(self, site: int, letter: str) -> str:
        """Such as A12G or, for a table, threads=8."""
        if self.are_sequences:
            return f"{self.reference[site]}{self.sites[site]}{letter}"
        return f"{self.sites[site]}={letter}"


def warn_of_unseen_letters(alphabet: Alphabet, rows: sparse.csr_array) -> None:
    """Warn if most rows have an unseen letter at one site. Its labels may be written otherwise."""
    counts = np.bincount(rows.indices, minlength=rows.shape[1])[~alphabet.is_seen]
    if rows.shape[0] >= MANY_ROWS and 2 * counts.max() > rows.shape[0]:
        site = counts.argmax()
        warn(
            f"At site {alphabet.sites[site]}, most rows have a letter that the fit never saw, so "
            "its effect is a guess. If that is not meant, write the letters as they were in "
            f"training, such as {alphabet.letters[site][0]!r}."
        )


def learn_alphabet(X: Any, reference: Any, start: int) -> tuple[Alphabet, sparse.csr_array]:
    """The alphabet of rows that `as_rows` has checked, and their substitutions."""
    are_sequences = isinstance(X, Sequences)
    numbers = range(X.shape[1])
    unnamed = [str(start + at) if are_sequences else f"x{at}" for at in numbers]
    names = unnamed if are_sequences else list(column_names(X) or unnamed)
    letters, changes = [], []
    n_substitutions = n_mutations = 0
    for name, site in zip(names, sites_of(X), strict=True):
        labels, cells = np.unique(site.labels, return_inverse=True)
        counts = np.bincount(cells, np.bincount(site.cells, minlength=len(cells)))
        commonest = counts.argmax()
        order = np.append(commonest, np.delete(np.arange(len(labels)), commonest))
        letters.append(labels[order].tolist())
        changes.append(_changes(np.argsort(order)[cells][site.cells]))

        n_substitutions += len(labels) - 1
        n_mutations += len(changes[-1][0])
        fewer = "Fit a part of the sequence at a time, or drop the rarest letters."
        remedy = fewer if are_sequences else f"Every value counts as a label. {USE_BOOSTER}"
        check_size(n_substitutions, MAX_SUBSTITUTIONS, f"substitutions by site {name}", remedy)
        check_size(n_mutations, MAX_MUTATIONS, f"mutations by site {name}", "Draw fewer rows.")
        _check_labels(name, letters[-1], site.is_continuous)

    alphabet = Alphabet(names, letters, [known[0] for known in letters], are_sequences)
    if reference is not None:
        alphabet.reference = _read_reference(reference, alphabet)
    return alphabet, _substitutions(changes, alphabet.starts, X.shape[0])


def _check_labels(name: str, labels: list[str], is_continuous: bool) -> None:
    if is_continuous:
        warn(
            f"Column {name!r} has {len(labels):,} different numbers, and each is read as a label "
            f"with no order. {USE_BOOSTER} If they are labels, use .astype('category')."
        )
    elif len(set(map(str.casefold, labels))) < len(labels):
        warn(
            f"Column {name!r} has labels that differ only in letter case, and they are kept "
            "apart. If they mean the same, convert the column with .str.upper()."
        )


def _read_reference(reference: Any, alphabet: Alphabet) -> list[str]:
    """One letter for each site, from a sequence, a list, or a mapping from the sites' names."""
    if hasattr(reference, "keys"):
        given = {str(site): label for site, label in dict(reference).items()}
        if unknown := sorted(set(given) - set(alphabet.sites)):
            raise ValueError(f"reference names {unknown[0]!r}, which is not one of the sites.")
        reference = (dict(zip(alphabet.sites, alphabet.reference, strict=True)) | given).values()
    elif isinstance(reference, str | bytes):
        reference = as_letters(reference, "The reference")
    if not isinstance(reference, Iterable) or len(list(reference)) != len(alphabet.sites):
        raise ValueError(f"reference must give one letter for each of {len(alphabet.sites)} sites.")

    labels = as_labels(np.array(list(reference), object))
    letters, unseen = [], []
    for site, label in enumerate(map(str, labels)):
        code, known = alphabet.code(site, label), alphabet.letters[site]
        letters.append([*known, label][code])
        if code == len(known):
            unseen.append(site)
    if unseen:
        warn(
            f"No row has the reference's {letters[unseen[0]]!r} at site "
            f"{alphabet.sites[unseen[0]]} ({len(unseen)} such sites), so effects against it are "
            "guesses. Check that the reference is the right one, and aligned with the rows."
        )
    return letters


def _changes(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows that lack a site's commonest letter, and their codes."""
    rows = np.flatnonzero(codes)
    return rows.astype(np.int32), codes[rows].astype(np.int16)


def _substitutions(
    changes: list[tuple[np.ndarray, np.ndarray]], starts: np.ndarray, n_rows: int
) -> sparse.csr_array:
    """A matrix of codes, rows by sites, turns into the substitutions by renaming its columns."""
    rows, codes = map(np.concatenate, zip(*changes, strict=True))
    first = np.cumsum([0, *(len(changed) for changed, _ in changes)], dtype=np.int32)
    coded = sparse.csc_array((codes, rows, first), (n_rows, len(changes))).tocsr()
    columns = (starts - 1).astype(np.int32)[coded.indices] + coded.data
    ones = np.ones(len(columns), np.int8)
    return sparse.csr_array((ones, columns, coded.indptr), (n_rows, starts[-1]))
