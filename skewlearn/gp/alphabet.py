"""Sequences, or a table of labels, encoded as a sparse matrix of substitutions.

At each site the commonest letter has code 0, the other letters of the alphabet have codes 1, 2,
..., and any letter outside it has the next. Each code but 0 has a column, site by site. So a
row has a 1 wherever it differs from the commonest letters, whatever reference the user names.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from skewlearn._threads import blocks
from skewlearn._validation.checks import check_size, check_unmasked, warn
from skewlearn._validation.frames import (
    as_frame,
    as_table,
    check_has_rows,
    column_names,
    columns_of,
)
from skewlearn._validation.labels import check_spellings, factorize, spell
from skewlearn.gp import amino_acids
from skewlearn.gp.mutations import names_mutations
from skewlearn.gp.sequences import as_letters
from skewlearn.gp.sets import one_hot

LARGEST_ALPHABET = 25  # The amino acids, a stop and a gap are fewer.
MAX_SHARED_LABELS = 64  # As many as there are codons. More are no alphabet that sites share.
FEW_FRACTIONS = 8  # So many values that are not whole may well be the settings of an option.
TEXT_CELLS = 2**24  # Letters turned into bytes at once.
USE_MUTATIONS = "If they are lists such as 'A12G:K40R', pass them through apply_mutations."
AS_TEXT = "If they are sequences of digits, read them with dtype=str, which keeps leading zeros."
AS_LABELS = "If they are the labels of one site, pass a column of dtype 'category'."
MUTATIONS_SAMPLED = 1000  # Enough rows to see whether most are names of mutations.

MAX_SUBSTITUTIONS = 100_000  # Every one in a protein of 5,000 residues.
MAX_LABELS = 6000  # At one site.
MAX_MUTATIONS = 6 * 10**7  # Over all rows: a hundred to a row, at the most rows.
MANY_ROWS = 20  # Of fewer, most may well be meant to try a new letter.
USE_BOOSTER = "For continuous numbers, use MultiscaleBoostRegressor."


class Site(NamedTuple):
    """One site of some rows: row i holds labels[cells[i]]."""

    labels: list[str]
    cells: np.ndarray
    is_declared: bool = True  # Whether its type says that it holds labels, as a category's does.


class Sequences(NamedTuple):
    """Aligned sequences as bytes, one row for each site."""

    by_site: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        """Rows by sites, as for a table."""
        return self.by_site.shape[::-1]


def as_rows(X: Any, in_one_column: bool | None = None) -> Any:
    """X as `Sequences`, or as a table of labels, which may be sparse.

    `in_one_column` says whether a table of a single column holds sequences, if that is known.
    """
    check_unmasked(X, "X")
    check_has_rows(X)
    if sparse.issparse(X) and X.ndim == 2 and all(X.shape):
        return sparse.csc_array(X if X.dtype == bool else X.astype(float))
    if isinstance(X, str | bytes | Mapping):
        raise ValueError("X must be a list of sequences, one a row, or a table of labels.")
    is_flat = as_frame(X) is None and getattr(X, "ndim", 1) == 1 and isinstance(X, Iterable)
    if is_flat:
        X = X.to_pylist() if hasattr(X, "to_pylist") else list(X)
        if any(isinstance(row, str | bytes) for row in X):
            return _read_sequences(X)
        if np.ndim(X[0]) == 0:
            raise ValueError(
                f"X holds one number a row. {AS_TEXT} Reshape your data if it is a site."
            )
    table = as_table(X)
    if table.shape[1] == 1 and in_one_column is not False:
        column = columns_of(table)[0]
        if in_one_column or _holds_sequences(column):
            return _read_sequences(column.tolist())
    return table


def _holds_sequences(column: pd.Series) -> bool:
    """Whether most strings have one length, and seldom repeat or are too many for one site.

    Names of mutations count too, so that they get their error. Categories must all be aligned.
    """
    cells, is_declared = column.tolist(), isinstance(column.dtype, pd.CategoricalDtype)
    texts = {as_letters(cell, "") for cell in cells if isinstance(cell, str | bytes)}
    if not texts:
        numbers = set(map(str, cells))
        if len(numbers) > 2 and set("".join(numbers)) <= set("01") and not is_declared:
            raise ValueError(f"X holds numbers made of 0 and 1. {AS_TEXT} {AS_LABELS}")
        return False
    length, n_aligned = Counter(map(len, texts)).most_common(1)[0]
    is_aligned = length > 1 and (
        n_aligned == len(texts) if is_declared else 2 * n_aligned > len(texts)
    )
    is_varied = len(texts) > min(LARGEST_ALPHABET, len(cells) / 2)
    return (is_aligned and is_varied) or (not is_declared and _are_mutations(sorted(texts)))


def _are_mutations(texts: list[str]) -> bool:
    sample = texts[:: len(texts) // MUTATIONS_SAMPLED + 1]
    return 2 * sum(map(names_mutations, sample)) >= len(sample)


def sites_of(X: Any) -> Iterator[Site]:
    """Each site of rows that `as_rows` has checked."""
    if isinstance(X, Sequences):
        return map(_letters_as_site, X.by_site)
    if sparse.issparse(X):  # One column at a time is made dense.
        columns = (pd.Series(X[:, [at]].toarray().ravel(), name=at) for at in range(X.shape[1]))
        return map(_column_as_site, columns)
    return map(_column_as_site, columns_of(X))


def _read_sequences(texts: list[Any]) -> Sequences:
    if not all(type(text) is str for text in texts):
        texts = [as_letters(text, f"The sequence in row {row}") for row, text in enumerate(texts)]
    length = len(texts[0].strip())
    if _are_mutations(texts) or not length:
        raise ValueError(f"X should hold whole sequences, not {texts[0]!r}. {USE_MUTATIONS}")
    by_site = np.empty((length, len(texts)), np.uint8)
    for rows in blocks(len(texts), TEXT_CELLS / length):
        block = [text.strip() for text in texts[rows]]
        for row, text in enumerate(block, rows.start):
            if len(text) != length:
                raise ValueError(
                    f"The sequence in row {row} has length {len(text)}, but the first has "
                    f"{length}. Align the sequences, with '-' for gaps. {USE_MUTATIONS} {AS_LABELS}"
                )
            if not text.isascii():
                raise ValueError(
                    f"The sequence in row {row} has a letter that is not ASCII. Replace it, or "
                    "pass a table with a column for each site."
                )
        letters = np.frombuffer("".join(block).encode().upper(), np.uint8)
        by_site[:, rows] = letters.reshape(-1, length).T
    return Sequences(by_site)


def _letters_as_site(letters: np.ndarray) -> Site:
    occurs = np.bincount(letters) > 0
    return Site(list(map(chr, np.flatnonzero(occurs))), (np.cumsum(occurs) - 1)[letters])


def _column_as_site(column: pd.Series) -> Site:
    codes, cells = factorize(column)
    are_infinite = np.isinf(cells) if cells.dtype.kind == "f" else np.zeros(len(cells), bool)
    if (are_wrong := np.append(are_infinite, True)[codes]).any():
        raise ValueError(
            f"Column {column.name!r} has a missing value (NaN) or infinity in row "
            f"{are_wrong.argmax()}. Drop that row, or fill in a label such as 'off'."
        )
    if cells.dtype.kind == "c":
        raise ValueError(f"Complex data not supported, in column {column.name!r}. Use np.real.")
    return Site(spell(cells), codes, isinstance(column.dtype, pd.CategoricalDtype))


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
    def is_named(self) -> np.ndarray:
        """Whether each column is a letter of the alphabet: all are but each site's last."""
        return np.append(self.site_of[1:] == self.site_of[:-1], False)

    @cached_property
    def has_several(self) -> np.ndarray:
        """Whether each site has more than one substitution."""
        return np.diff(self.starts) > 2

    @cached_property
    def letter_of(self) -> np.ndarray:
        """Each column's letter, which is empty if it is outside the alphabet."""
        return np.array([letter for known in self.letters for letter in [*known[1:], ""]], object)

    @cached_property
    def to_letters(self) -> sparse.csr_array:
        """Sums the substitutions to each letter that several sites share."""
        labels, which = np.unique(self.letter_of, return_inverse=True)
        is_shared = (np.bincount(which) > 1) & (labels != "")
        return one_hot(which, len(labels))[:, is_shared & (is_shared.sum() <= MAX_SHARED_LABELS)]

    @cached_property
    def is_protein(self) -> bool:
        """Whether the letters are amino acids."""
        return amino_acids.is_protein(chain(*self.letters))

    @cached_property
    def reference_codes(self) -> np.ndarray:
        """The code of the reference's letter at each site."""
        return np.array([self.codes(at, [one])[0] for at, one in enumerate(self.reference)])

    def codes(self, site: int, labels: Iterable[Any]) -> np.ndarray:
        """The code of each of these labels."""
        known = {letter: code for code, letter in enumerate(self.letters[site])}
        return np.array([known.get(one, len(known)) for one in spell(labels, self.letters[site])])

    def encode(self, X: Any) -> sparse.csr_array:
        """The substitutions in rows that `as_rows` has checked."""
        codes = (self.codes(at, site.labels)[site.cells] for at, site in enumerate(sites_of(X)))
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
    counts = np.bincount(rows.indices, minlength=rows.shape[1])[~alphabet.is_named]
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
        if not site.is_declared:
            _check_labels(name, site.labels)
        labels, cells = np.unique(site.labels, return_inverse=True)
        counts = np.bincount(cells, np.bincount(site.cells, minlength=len(cells)))
        commonest = counts.argmax()
        order = np.append(commonest, np.delete(np.arange(len(labels)), commonest))
        letters.append(labels[order].tolist())
        changes.append(_changes(np.argsort(order)[cells][site.cells]))

        n_substitutions += len(labels) - 1
        n_mutations += len(changes[-1][0])
        remedy = f"Every value counts as a label. {USE_BOOSTER}"
        check_size(len(labels), MAX_LABELS, f"labels at site {name}", remedy)
        remedy = "Fit a part of the sequence at a time, or drop the rarest letters."
        check_size(n_substitutions, MAX_SUBSTITUTIONS, f"substitutions by site {name}", remedy)
        check_size(n_mutations, MAX_MUTATIONS, f"mutations by site {name}", "Draw fewer rows.")

    tested = Alphabet(names, letters, [known[0] for known in letters], are_sequences)
    chosen = tested.reference if reference is None else _read_reference(reference, tested)
    alphabet = Alphabet(names, _with_untested(letters, are_sequences), chosen, are_sequences)
    return alphabet, _substitutions(changes, alphabet.starts, X.shape[0])


def _with_untested(letters: list[list[str]], are_sequences: bool) -> list[list[str]]:
    """If the sites share an alphabet, each also gets the letters of it that no row has there."""
    shared = set(chain(*letters))
    if amino_acids.is_protein(shared):
        shared |= set(amino_acids.PROPERTIES)
    elif not are_sequences and not shared <= set(amino_acids.NUCLEOTIDES):
        return letters
    return [known + sorted(shared - set(known)) for known in letters]


def _check_labels(name: str, labels: list[str]) -> None:
    """Refuse measurements, which no other row would share, and doubtful spellings."""
    if len(labels) > FEW_FRACTIONS:
        numbers = pd.to_numeric(np.array(labels, object), errors="coerce")
        is_many = len(labels) > LARGEST_ALPHABET or np.sum(numbers % 1 > 0) > FEW_FRACTIONS
        if is_many and not np.isnan(numbers).any():
            raise ValueError(
                f"Column {name!r} has {len(labels):,} different numbers, and each would be a label "
                f"with no order. {USE_BOOSTER} If they are labels, use .astype('category')."
            )
    check_spellings(labels, f"Column {name!r}")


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

    sites = zip(reference, alphabet.letters, strict=True)
    letters = [spell([cell], known)[0] for cell, known in sites]
    unseen = [site for site, known in enumerate(alphabet.letters) if letters[site] not in known]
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
