"""Which terms the sparse fit selects from simulated data, beside abess."""

import warnings
from collections.abc import Callable
from functools import partial
from itertools import combinations, product
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.preprocessing import PolynomialFeatures

from benchmarks import sparse_truths as truths
from benchmarks.harness import Comparison, Figure, timed
from benchmarks.sparse_truths import NOISES, Sample
from skewlearn import SparseFourierRegressor, Spectrum
from skewlearn.walsh.terms import Term

Make = Callable[[np.random.Generator], Sample]
Coding = Callable[[np.ndarray], np.ndarray]
Judge = Callable[[Sample, set[Term]], Any]

ABESS = (
    'Here and below, abess has `ic_type="ebic"`, up to 40 terms and the same candidates: every bit '
    "and pair. They are Walsh terms if the truth is made of those. Otherwise they are products of "
    "the bits, either as 0 and 1 or centred, whichever gives it the lower error in that row. It is "
    "not charged for building them."
)
CODINGS: dict[str, list[Coding]] = {
    "walsh": [lambda X: 1 - 2.0 * X],
    "products": [lambda X: 1.0 * X, lambda X: X - X.mean(axis=0)],
}


def found(model: SparseFourierRegressor) -> set[Term]:
    return set(model.spectrum_) - {()}


def our_terms(sample: Sample) -> tuple[float, set[Term]]:
    with warnings.catch_warnings(action="ignore"):  # Heavy tails have outliers.
        seconds, model = timed(SparseFourierRegressor().fit, sample.X, sample.y)
    return seconds, found(model)


def abess_terms(coding: Coding, sample: Sample) -> tuple[float, set[Term]]:
    from abess import LinearRegression

    terms = [term for k in (1, 2) for term in combinations(range(sample.X.shape[1]), k)]
    coded = coding(sample.X)
    columns = PolynomialFeatures(interaction_only=True, include_bias=False).fit_transform(coded)
    varies = np.flatnonzero(np.ptp(columns, axis=0))  # abess cannot standardise the others.
    sizes = range(min(40, len(sample.y) // 2, len(varies)) + 1)
    peer = LinearRegression(ic_type="ebic", support_size=sizes)
    seconds, _ = timed(peer.fit, columns[:, varies], sample.y)
    return seconds, {terms[j] for j in varies[peer.coef_ != 0]}


def contest(make: Make, judges: dict[str, Judge], quick: bool) -> dict[str, float]:
    """For each side, the mean over the seeds of every judge's verdicts, and of the time."""
    samples = [make(np.random.default_rng(seed)) for seed in range(1 if quick else 100)]

    def means(select: Callable[[Sample], tuple[float, set[Term]]]) -> dict[str, float]:
        select(samples[0])  # To warm up.
        seconds, selected = zip(*map(select, samples), strict=True)
        verdicts = {name: list(map(judge, samples, selected)) for name, judge in judges.items()}
        verdicts["s"] = list(seconds)
        return {name: float(np.hstack(values).mean()) for name, values in verdicts.items()}

    ours = means(our_terms)
    peers = [means(partial(abess_terms, coding)) for coding in CODINGS[samples[0].basis]]
    sides = {"our": ours, "abess": min(peers, key=lambda peer: peer["error"])}
    return {f"{side} {name}": sides[side][name] for name, side in product(ours, sides)}


def time_ratio(rows: list[dict[str, Any]]) -> float:
    return max(row["our s"] / row["abess s"] for row in rows)


def interactions(terms: set[Term]) -> set[Term]:
    return {term for term in terms if len(term) > 1}


def has_a_pair(sample: Sample, terms: set[Term]) -> bool:
    return bool(interactions(terms))


def has_wrong_pairs(sample: Sample, terms: set[Term]) -> bool:
    return interactions(terms) != interactions(sample.terms)


def is_inexact(sample: Sample, terms: set[Term]) -> bool:
    """Terms that have the same column, as in a fractional factorial, count as one."""

    def columns(some: set[Term]) -> list[bytes]:
        signs = (Spectrum({term: 1}, sample.X.shape[1]).predict(sample.X) for term in some)
        return sorted((column * column[0]).tobytes() for column in signs)

    return columns(terms) != columns(sample.terms)


def n_avoidable_errors(sample: Sample, terms: set[Term]) -> int:
    """Interactions that are part of no true term, and missed terms whose bits meet in two rows."""
    X = sparse.csc_array(sample.X)
    missed = sample.terms - terms
    n_missed = sum(np.sum(X[:, list(term)].sum(axis=1) == len(term)) >= 2 for term in missed)
    is_part = [any(set(term) <= set(true) for true in sample.terms) for term in interactions(terms)]
    return int(n_missed) + is_part.count(False)


def misses_clear_effects(sample: Sample, terms: set[Term]) -> list[bool]:
    """For each main effect whose t is over 6 in least squares on the true terms."""
    singles = sorted(sample.terms)
    design = np.column_stack([np.ones(len(sample.y)), sample.X[:, np.ravel(singles)]])
    values, squares = np.linalg.lstsq(design, sample.y)[:2]
    variances = np.linalg.inv(design.T @ design).diagonal() * squares / (len(design) - len(values))
    t = np.abs(values / np.sqrt(variances))[1:]
    return [term not in terms for term, its_t in zip(singles, t, strict=True) if its_t > 6]


def sparse_additive(quick: bool) -> Comparison:
    judges: dict[str, Judge] = {"error": has_a_pair, "missed": misses_clear_effects}
    settings = product([0.02, 0.05, 0.3], [0, 0.7], ["normal", "t, 3 degrees of freedom"])
    rows: list[dict[str, Any]] = [
        {"p": p, "correlation": correlation, "noise": noise.split(",")[0]}
        | contest(partial(truths.additive, p, correlation, noise), judges, quick)
        for p, correlation, noise in list(settings)[-1 if quick else 0 :]
    ]
    errors, missed = ([row[key] for row in rows] for key in ("our error", "our missed"))
    figures = [
        Figure("Fits with a false pair, overall", float(np.mean(errors)), at_most=0.05),
        Figure("Fits with a false pair, worst setting", max(errors), at_most=0.1),
        Figure("Clear main effects found, worst setting", 1 - max(missed), at_least=0.95),
        Figure("Time, ours / abess, worst setting", time_ratio(rows), at_most=0.25),
    ]
    method = (
        "2,000 × 50 bits, eight main effects of sizes from 0.25 to 2, and no interaction. The "
        "noise is standard normal, or t with 3 degrees of freedom. Correlated bits are thresholded "
        "normal variables, with that correlation between neighbours. The error is the fraction of "
        '100 seeds with a false pair. "Missed" is the fraction of main effects left out, among '
        f"those whose t is over 6 in least squares on the true terms. {ABESS}"
    )
    return Comparison("Main effects alone", method, rows, figures)


def sparse_products(quick: bool) -> Comparison:
    rows: list[dict[str, Any]] = [
        {"noise": noise}
        | contest(
            partial(truths.main_effects_and_products, noise), {"error": has_wrong_pairs}, quick
        )
        for noise in (0.5, 1, 1.5)[: 1 if quick else None]
    ]
    figures = [
        Figure(
            f"Exactly the two pairs, noise of {row['noise']}", 1 - row["our error"], at_least=0.9
        )
        for row in rows
    ]
    figures.append(Figure("Time, ours / abess, worst noise", time_ratio(rows), at_most=0.25))
    method = (
        "3,000 × 60 bits at p = 0.08, six main effects of size 1 and two products of size 2. The "
        "bits of one product have main effects, and those of the other have none. The noise is "
        "normal, with the standard deviation shown. The error is the fraction of 100 seeds on "
        "which the pairs found are not exactly those two."
    )
    return Comparison("Main effects and two products", method, rows, figures)


def sparse_walsh_pairs(quick: bool) -> Comparison:
    judges: dict[str, Judge] = {
        "error": is_inexact,
        "avoidable": lambda sample, terms: n_avoidable_errors(sample, terms) > 0,
    }
    shape = (750, 20 if quick else 100)
    rows: list[dict[str, Any]] = [
        {"p": p} | contest(partial(truths.walsh_terms, [2] * 4, shape, p), judges, quick)
        for p in (0.02, 0.05, 0.1, 0.3, 0.5)
    ]
    figures = [
        Figure("Exact, worst p from 0.1", 1 - max(r["our error"] for r in rows[2:]), at_least=0.95),
        Figure("No avoidable error at p = 0.05", 1 - rows[1]["our avoidable"], at_least=0.9),
        Figure("Time, ours / abess, worst p", time_ratio(rows), at_most=0.25),
    ]
    method = (
        "At the paper's size: 750 × 100 bits, four Walsh pairs of size 1, and noise of standard "
        "deviation 0.3. The error is the fraction of 100 seeds on which the terms found are not "
        'exactly the true ones. "Avoidable" is the fraction with a false pair, or without a true '
        "pair whose bits occur together in two rows or more."
    )
    return Comparison("Pure Walsh pairs", method, rows, figures)


DESIGNS = {
    "4 factors, 16 runs": partial(truths.factorial, 4, []),
    "5 factors, 32 runs": partial(truths.factorial, 5, []),
    "5 factors, 16 runs": partial(truths.factorial, 4, [(0, 1, 2, 3)]),
    "7 factors, 16 runs": partial(truths.factorial, 4, [(0, 1, 2), (0, 1, 3), (0, 2, 3)]),
    "8 factors, 64 runs": partial(truths.factorial, 6, [(0, 1, 2, 3), (0, 1, 4, 5)]),
}


def sparse_designs(quick: bool) -> Comparison:
    cases: dict[tuple[str, float], Make] = {
        (name, noise): partial(design, noise)
        for (name, design), noise in product(DESIGNS.items(), (0.25, 0.5))
    }
    cases["30 main effects, 200 × 50", 0.05] = truths.many_main_effects
    rows: list[dict[str, Any]] = [
        {"design": name, "noise": noise} | contest(make, {"error": is_inexact}, quick)
        for (name, noise), make in cases.items()
    ]
    figures = [
        Figure(f"Exact, {row['design']}, noise of {row['noise']}", 1 - row["our error"], 0.8)
        for row in rows
    ]
    method = (
        "Full and fractional factorials have four main effects and a pair, each a Walsh term of "
        "size 1. The last row has random uniform bits. The noise is normal, with the standard "
        "deviation shown. The error is the fraction of 100 seeds on which the terms found are not "
        "exactly the true ones, or ones with the same columns."
    )
    return Comparison("Many effects in few rows", method, rows, figures)


def sparse_cauchy(quick: bool) -> Comparison:
    row = contest(truths.cauchy_pairs, {"error": has_wrong_pairs}, quick)
    figures = [Figure("Exactly the two pairs", 1 - row["our error"], at_least=0.8)]
    method = (
        "1,000 × 30 bits at p = 0.2, two Walsh pairs of size 1, and Cauchy noise of scale 0.5. The "
        "error is the fraction of 100 seeds on which the pairs found are not exactly those two."
    )
    return Comparison("Pairs in Cauchy noise", method, [row], figures)


def sparse_noise(quick: bool) -> Comparison:
    def has_a_term(noise: str, p: float, seed: int) -> bool:
        rng = np.random.default_rng(seed)
        X = rng.random((1500, 50)) < p
        return bool(our_terms(Sample(X, NOISES[noise](X, rng), set(), "walsh"))[1])

    seeds, probabilities = range(1 if quick else 200), (0.03, 0.1, 0.5)
    rows: list[dict[str, Any]] = [
        {"noise": noise}
        | {f"p = {p}": np.mean([has_a_term(noise, p, s) for s in seeds]) for p in probabilities}
        for noise in NOISES
    ]
    worst = max(row[f"p = {p}"] for row in rows for p in probabilities)
    figures = [Figure("Fits that report a term, worst noise and p", worst, at_most=0.05)]
    method = (
        "1,500 × 50 bits and a y of pure noise. The table has the fraction of 200 seeds on which "
        "the fit reports any term."
    )
    return Comparison("Sparse search on noise", method, rows, figures)


COMPARISONS = [
    sparse_additive,
    sparse_products,
    sparse_walsh_pairs,
    sparse_designs,
    sparse_cauchy,
    sparse_noise,
]
