"""What the substitutions of a protein have in common, as columns of the additive part.

A substitution changes five properties of its residue. Each change may have a slope that is common
to the protein, one that depends on the old residue, one that varies smoothly along the sequence,
and one that belongs to the site. The size of a change may matter too, whatever its direction.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import interpolate, sparse, stats

# Kyte and Doolittle's hydropathy, Fauchère and Pliska's hydrophobicity, Zamyatnin's volume in cubic
# ångströms, the charge, and whether it is proline.
PROPERTIES = {
    "A": (1.8, 0.31, 88.6, 0, 0),
    "C": (2.5, 1.54, 108.5, 0, 0),
    "D": (-3.5, -0.77, 111.1, -1, 0),
    "E": (-3.5, -0.64, 138.4, -1, 0),
    "F": (2.8, 1.79, 189.9, 0, 0),
    "G": (-0.4, 0.0, 60.1, 0, 0),
    "H": (-3.2, 0.13, 153.2, 0, 0),
    "I": (4.5, 1.8, 166.7, 0, 0),
    "K": (-3.9, -0.99, 168.6, 1, 0),
    "L": (3.8, 1.7, 166.7, 0, 0),
    "M": (1.9, 1.23, 162.9, 0, 0),
    "N": (-3.5, -0.6, 114.1, 0, 0),
    "P": (-1.6, 0.72, 112.7, 0, 1),
    "Q": (-3.5, -0.22, 143.8, 0, 0),
    "R": (-4.5, -1.01, 173.4, 1, 0),
    "S": (-0.8, -0.04, 89.0, 0, 0),
    "T": (-0.7, 0.26, 116.1, 0, 0),
    "V": (4.2, 1.22, 140.0, 0, 0),
    "W": (-0.9, 2.25, 227.8, 0, 0),
    "Y": (-1.3, 0.96, 193.6, 0, 0),
}
STANDARDISED = dict(zip(PROPERTIES, stats.zscore(list(PROPERTIES.values())), strict=True))
NUCLEOTIDES = "ACGTUN*-"
SITES_PER_KNOT = 4  # About one turn of a helix.


class Features(NamedTuple):
    """Columns for each substitution, whose weights share a variance."""

    columns: sparse.csr_array
    sites: np.ndarray | None = None  # The site of each column, if it has one.


def is_protein(letters: Iterable[str]) -> bool:
    """Whether these letters are amino acids, stops, gaps and X, and cannot be nucleotides."""
    found = set(letters)
    return found <= {*PROPERTIES, *"*-X"} and not found <= set(NUCLEOTIDES)


def features(sites: np.ndarray, old: np.ndarray, new: np.ndarray) -> list[Features]:
    """The groups of columns, for substitutions at these sites. The smaller groups come first."""
    before, after = _properties(old), _properties(new)
    change = (after - before) * after.any(axis=1, keepdims=True)
    context = before[:, [0, 2]]  # Hydropathy and volume tell most about a site's burial.

    n_sites = sites.max() + 1
    knots = np.linspace(-0.5, n_sites - 0.5, n_sites // SITES_PER_KNOT + 2)
    hats = interpolate.BSpline.design_matrix(sites, np.pad(knots, 1, "edge"), 1)
    by_site = sparse.eye_array(n_sites, format="csr")[sites]
    shared = [change, abs(change), context, _interact(context, change)]
    return [
        *(Features(sparse.csr_array(columns)) for columns in shared),
        Features(hats),
        Features(_interact(hats, change)),
        Features(_interact(by_site, change), np.tile(np.arange(n_sites), change.shape[1])),
    ]


def _properties(letters: np.ndarray) -> np.ndarray:
    """A stop, a gap or an unknown letter has none."""
    return np.array([STANDARDISED.get(letter, 0 * STANDARDISED["A"]) for letter in letters])


def _interact(columns: np.ndarray | sparse.csr_array, factors: np.ndarray) -> sparse.csr_array:
    """Every column times every factor."""
    parts = [sparse.csr_array(columns) * factor[:, None] for factor in factors.T]
    return sparse.hstack(parts, format="csr")
