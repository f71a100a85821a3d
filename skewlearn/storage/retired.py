"""Kinds that files of format 2 may hold, but that no fit makes now. Each becomes one of today's."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from skewlearn.gp.exact import ExactPosterior
from skewlearn.gp.kernel import Kernel
from skewlearn.gp.model import Landscape
from skewlearn.gp.posterior import Posterior
from skewlearn.gp.sets import one_hot


def _all_orders(
    X: sparse.csr_array,
    y: np.ndarray,
    noise: np.ndarray,
    rates: np.ndarray,
    signal: float,
    to_sums: sparse.csr_array,
    variances: np.ndarray,
    true_noise: np.ndarray | None = None,
) -> Posterior:
    """X held the bits, and the kernel had a further constant of 1."""
    kernel = Kernel(to_sums, signal, rates, np.append(variances[0] + 1, variances[1:]))
    rows = X[:, : to_sums.shape[0]]
    return Posterior([[ExactPosterior(kernel, rows, y, noise, true_noise)]], rows, signal)


def _of_bits(X: sparse.csr_array, **fields: Any) -> Posterior:
    """The kernel had no additive part."""
    to_sums = sparse.eye_array(X.shape[1], format="csr")
    return _all_orders(X, to_sums=to_sums, variances=np.zeros(1 + X.shape[1]), **fields)


def _landscape(process: Any, rare_pairs: list[Any], **fields: Any) -> Landscape:
    """A fit to many rows had explicit columns alone, or those and pairs, and kept no rows."""
    alphabet = fields["alphabet"]
    max_order = max(sum(len(known) > 1 for known in alphabet.letters), 1)
    if not isinstance(process, Posterior):
        max_order = 2 if rare_pairs else process.terms.shape[1]
        pairs = rare_pairs[-1].units if rare_pairs else np.empty((0, 2), int)
        parts = [[part] for part in (process, *rare_pairs)]
        process = Posterior(parts, one_hot(pairs, len(alphabet.site_of)), 0.0)
    return Landscape(posterior=process, max_order=max_order, needs_reference=False, **fields)


MIGRATIONS: dict[str, Callable[..., Any]] = {
    "Posterior": _of_bits,
    "AllOrders": _all_orders,
    "Landscape": _landscape,
}
