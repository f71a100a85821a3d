"""The effects of sets of substitutions, against a reference.

The effect of a set is the sum over its subsets of +-f(the reference with that subset changed), with
the sign + for the whole set and alternating below it. It is linear in f, so it is a `contrast`.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from skewlearn._threads import blocks
from skewlearn._validation.checks import check_number, check_size
from skewlearn.gp.inference import MAX_EXACT
from skewlearn.gp.model import Landscape
from skewlearn.gp.posterior import Normal, Posterior
from skewlearn.gp.sets import all_sets, count_all, count_held, held_sets, one_hot
from skewlearn.walsh.terms import subset_masks

MAX_LISTED = 25_000  # All the pairs of eleven sites of a protein. Of more, most were never seen.
MAX_CORNERS = 4 * 10**7  # Of the sets in all the rows. Listing them takes about 0.5 GB.
MAX_ORDER = 6  # A set of k takes 4^k values of the kernel.
BLOCK_CORNERS = 2**18  # Built at once, so that millions of pairs take little memory.
BY_HAND = "For a few sets, take the differences of `latent` yourself."


def differences(
    posterior: Posterior, terms: np.ndarray, reference: sparse.csr_array, changes: sparse.csr_array
) -> Normal:
    """The effects of terms of one order. Each of a term's columns adds its row of `changes`."""
    subsets = subset_masks(terms.shape[1])
    signs = (-1) ** np.sum(~subsets, axis=1)
    out = np.empty((2, len(terms)))
    for part in blocks(len(terms), BLOCK_CORNERS / len(subsets)):
        start = reference[np.zeros(len(terms[part]), int)]
        corners = [start + one_hot(terms[part][:, s], changes.shape[0]) @ changes for s in subsets]
        out[:, part] = posterior.contrast([corner.sorted_indices() for corner in corners], signs)
    return Normal(*out)


class MutationEffects(NamedTuple):
    """A row for each set: its sites and letters, its effect, and the effect's standard error."""

    sites: np.ndarray
    letters: np.ndarray
    effect: np.ndarray
    stderr: np.ndarray


def find_effects(model: Landscape, order: int, untested: bool = False) -> MutationEffects:
    """Those of every set of `order` substitutions or, if there are too many, of those in the rows.

    A substitution is numbered by its column. Where the reference lacks the commonest letter, the
    column of its own letter stands for the change to that one.
    """
    check_number("order", order, 1, whole=True)
    check_size(order, MAX_ORDER, "substitutions in a set", BY_HAND)
    if model.needs_reference:
        raise ValueError(
            "Every row is a single mutant, and none is the reference (the wild type), so nothing "
            "shows how the mutants differ from it. Add its row and fit again. If y is already a "
            "score relative to the wild type, give that row the score of no change, such as 0."
        )
    alphabet, reference = model.alphabet, model.alphabet.reference_codes
    codes = np.arange(len(alphabet.site_of)) - alphabet.starts[alphabet.site_of] + 1
    is_back = codes == reference[alphabet.site_of]
    is_listed = alphabet.is_named if untested else model.frequencies > 0
    terms = _sets(model, np.flatnonzero(is_listed | is_back), order)

    to_site = one_hot(alphabet.site_of, len(reference))
    # A substitution sets its own column, unless it is a change back, and clears the reference's.
    changes = sparse.diags_array(1.0 * ~is_back) - to_site @ (to_site.T * is_back)
    at_reference = alphabet.encode_codes(reference[None])
    mean, variance = differences(model.posterior, terms, at_reference, changes)

    _, unit = model.latent_scale
    letters = alphabet.letter_of.copy()
    letters[is_back] = [alphabet.letters[site][0] for site in alphabet.site_of[is_back]]
    return MutationEffects(
        alphabet.site_of[terms], letters[terms], unit * mean, unit * np.sqrt(variance)
    )


def _sets(model: Landscape, singles: np.ndarray, order: int) -> np.ndarray:
    """The sets to list, as rows of columns."""
    alphabet = model.alphabet
    n_terms = count_all(alphabet.site_of[singles], order)
    if not n_terms[order]:
        return np.empty((0, order), int)
    if order > model.max_order and not model.posterior.signal:
        raise ValueError(
            f"This fit holds no order above {model.max_order}. For all orders, fit a part of the "
            f"sequence, or at most {MAX_EXACT:,} distinct rows."
        )
    if order == 1 or n_terms.max() <= MAX_LISTED:
        return all_sets(singles, alphabet.site_of, order)

    codes, reference = alphabet.decode(model.posterior.rows), alphabet.reference_codes
    swapped = np.where(codes == reference, 0, np.where(codes == 0, reference, codes))
    rows = alphabet.encode_codes(swapped)
    check_size(
        count_held(rows, order), MAX_CORNERS >> order, f"sets of {order} in the rows", BY_HAND
    )
    return np.unique(held_sets(rows, order)[1], axis=0)
