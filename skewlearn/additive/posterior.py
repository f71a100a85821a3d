"""The posterior of all the amplitudes, by Laplace's method, with a sandwich covariance.

The mode minimises the loss plus sum_k P_k a_k^2 / 2, where P_k = d_k / v_k is atom k's dispersion
over its prior variance. With G the Gram matrix under the loss's curvature, and J the covariance of
the atoms' sums against the gradient,

    covariance = A^-1 (J + diag(d P)) A^-1,    A = G + diag(P),

which is d A^-1 if J = d G. For the bands, the prior also has room for the atoms not selected.

A is formed only for the atoms that overlap most, and taken as diagonal for the others. It then
preconditions conjugate gradients, which find the mode of them all, in every lane.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from skewlearn.additive import loops, monotone
from skewlearn.additive.boosting import Booster, complexity, first_scores
from skewlearn.additive.dictionary import Atoms
from skewlearn.additive.loops import LANES, TINY
from skewlearn.additive.noise import GradientNoise
from skewlearn.additive.prior import AmplitudePrior

# In an atom's sampling variances: with a smaller prior variance it is left at 0, or out of A.
MIN_ACTIVE, MIN_JOINT = 0.02, 0.2
MAX_JOINT = 160  # The atoms in A. Forming it takes this many squared operations for each row.
DAMPING = 1e-11  # Of an atom's sum of squares. With less, A would lose its pivots to rounding.
N_UPDATES = 10  # Of the variances. By then those of noise have gone, and the others hardly move.
MAX_STEPS, TOLERANCE = 8, 0.002  # Of conjugate gradients: a squared error for each atom, over d.


class Covariance(NamedTuple):
    """One output's covariance: root' root for the amplitudes, plus a variance at each cell."""

    root: sparse.csr_array
    variances: list[np.ndarray]


class Hessian(NamedTuple):
    """A, as the inverse Cholesky factor of the `joint` atoms' block and the diagonal of all."""

    joint: np.ndarray
    whitener: np.ndarray
    diagonal: np.ndarray
    precisions: np.ndarray

    def solve(self, x: np.ndarray) -> np.ndarray:
        solution = x / self.diagonal[:, None]
        solution[self.joint] = self.whitener.T @ (self.whitener @ x[self.joint])
        return solution

    def degrees_of_freedom(self) -> np.ndarray:
        """For each atom, the fraction of its prior variance that the data remove."""
        inverse = 1 / self.diagonal
        inverse[self.joint] = np.einsum("ij,ij->j", self.whitener, self.whitener)
        return np.maximum(1 - self.precisions * inverse, TINY)


class AmplitudePosterior:
    """That of one output, given the others. Its `amplitudes` and scores F start as boosted."""

    variances: np.ndarray  # The prior's, and
    is_active: np.ndarray  # whether each is worth fitting.

    def __init__(self, booster: Booster, output: int, forced: list[int]) -> None:
        self.booster, self.output, self.F = booster, output, booster.F[output]
        self.sample, self.dictionary = sample, dictionary = booster.sample, booster.dictionary
        self.loss, self.z = sample.loss.given_others(booster.F, output), sample.z[[output]]
        self.start = first_scores(sample.rows, sample.constants[[output]])[0]
        slopes, curvatures = self._derivatives()
        self.noise = GradientNoise(booster, output, slopes, curvatures)

        # At the lasso's solution an atom's gradient is its threshold. Boosting may lag behind that.
        boosted, g = booster.amplitudes[output], self._weighted(slopes)
        parts = zip(dictionary.terms, dictionary.slices, strict=True)
        sums = (term.sums(term.gradient(output, boosted[own], g))[:, 0] for term, own in parts)
        cutoffs = dictionary.gather(map(complexity, dictionary.terms)) * booster.threshold
        cutoffs *= np.sqrt(self.noise.information + booster.ridge * booster.fraction)
        gradient = np.maximum(np.abs(dictionary.gather(sums)), cutoffs)
        mean = boosted @ np.full(LANES, 1 / LANES) * dictionary.is_selectable
        self.prior = AmplitudePrior(
            dictionary, self.noise, mean, gradient, booster.threshold, forced
        )

        self.amplitudes, self.is_active = boosted.copy(), np.ones(len(boosted), bool)
        self._use_prior()
        gaps = self.F - self._scores(self.is_active)
        self.amplitudes[dictionary.constant] += np.average(gaps, 0, self.noise.h + TINY)

    def fit(self, reported: np.ndarray | None = None) -> Covariance:
        """Find the mode, and return the second moment about it, or about `reported` amplitudes."""
        boosted = self.F
        self._learn_prior()
        slopes, curvatures = self._derivatives()
        self.noise = noise = GradientNoise(self.booster, self.output, slopes, curvatures)
        unselected = self.prior.unselected(self.amplitudes[:, 0], noise)
        self.prior.complete(self._stacking_weight(boosted, slopes, curvatures), unselected, noise)
        self._use_prior()

        wide = self.prior.widened(unselected, noise)
        is_strong = wide * noise.information > MIN_JOINT * noise.dispersions
        meat = self._form_joint(wide * is_strong, noise.row_variances(self._leverages()))
        self._solve(self.is_active)
        free = self.amplitudes.copy()
        if self.booster.directions.any():
            self._constrain()
        amplitudes, F = self.amplitudes, self.F

        self.amplitudes, self.variances = free, wide
        hessian = self._newton(self.is_active | is_strong, self.start, max_steps=1)
        shift = self.amplitudes[:, 0] - (amplitudes[:, 0] if reported is None else reported)
        self.amplitudes, self.F = amplitudes, F
        root = sparse.vstack([self._root(hessian, meat), sparse.csr_array(shift[None])], "csr")
        return Covariance(root, self._independent_variances())

    def _learn_prior(self) -> None:
        """Update the variances of the features' atoms, with the pairs held as boosted."""
        is_own = self.dictionary.is_own
        self._form_joint(self.variances * (self.is_active & is_own))
        base = self._scores(self.is_active & ~is_own)
        for _ in range(N_UPDATES):
            is_free, dof = self.is_active & is_own, np.zeros(len(is_own))
            dof[is_free] = self._newton(is_free, base, n_lanes=1).degrees_of_freedom()
            self.prior.update(self.amplitudes[:, 0], dof, self.noise)
            self._use_prior()
        self._newton(self.is_active & is_own, base)

    def _stacking_weight(
        self, boosted: np.ndarray, slopes: np.ndarray, curvatures: np.ndarray
    ) -> float:
        """How far back to the boosted scores the held-out rows would go, less two standard errors.

        It is large where much fine detail helps, though none of it is significant by itself.
        """
        if self.sample.rows.groups is not None:  # Such detail would mostly name the groups.
            return 0.0
        gaps = boosted - self.F
        gains = -np.einsum("rl,rl,rl->r", slopes, gaps, self.sample.held)
        curvature = np.vdot(curvatures * gaps**2, self.sample.held) + TINY
        return float(np.clip((gains.sum() - 2 * np.linalg.norm(gains)) / curvature, 0, 1))

    def _root(self, hessian: Hessian, meat: np.ndarray) -> sparse.csr_array:
        """A square root of the joint atoms' sandwich covariance, given their J."""
        meat += self.noise.cluster_covariance(self.joint)
        of_prior = self.noise.dispersions[self.joint] * hessian.precisions[hessian.joint]
        meat += np.diag(of_prior + DAMPING * meat.diagonal())
        root, n = (hessian.whitener @ np.linalg.cholesky(meat)).T @ hessian.whitener, len(meat)
        parts = root.ravel(), np.tile(self.joint, n), n * np.arange(n + 1)
        return sparse.csr_array(parts, shape=(n, len(self.variances)))

    def _independent_variances(self) -> list[np.ndarray]:
        """What the other atoms add at each cell of each term."""
        dictionary, noise, tables = self.dictionary, self.noise, []
        alone = self.variances / (1 + self.variances * noise.information / noise.dispersions)
        alone[self.joint] = 0
        means = noise.means * dictionary.is_own  # A feature's effect is centred.
        per_atom = np.zeros((len(alone), LANES))
        per_atom[:, 0], per_atom[:, 1] = alone, alone * means
        # A value never seen has no atom, and is as uncertain as the prior makes a typical one.
        typical = dictionary.term_sums(self.variances * noise.squares) / noise.total
        for t, (term, own) in enumerate(zip(dictionary.terms, dictionary.slices, strict=True)):
            given = per_atom[own][term.atoms], term.atoms
            table = loops.to_cells(*given, term.sides(2, np.float64))[:, 0]
            if t < dictionary.n_features:
                table += alone[own] @ means[own] ** 2
                table -= 2 * loops.to_cells(*given, term.sides(1, np.float64))[:, 1]
                axis, of_labels = term.bases[0].axis, self.variances[own][dictionary.is_label[own]]
                table[axis.n_known + axis.has_missing :] = of_labels.max(initial=typical[t])
            tables.append(np.maximum(table, 0).reshape(term.shape))
        return tables

    def _derivatives(self) -> tuple[np.ndarray, np.ndarray]:
        """The loss's slope and curvature at each row, in each lane."""
        F = self.F[None]
        self.loss.adapt(F, self.z, self.sample.rows.weights)
        return self.loss.derivatives(F, self.z)[0][0], self.loss.curvature(F, self.z)[0]

    def _weighted(self, per_row: np.ndarray) -> np.ndarray:
        return (per_row * self.sample.train).astype(np.float32)

    def _use_prior(self) -> None:
        self.variances, was_active = self.prior.variances(), self.is_active
        self.is_active = (
            self.variances * self.noise.information > MIN_ACTIVE * self.noise.dispersions
        )
        self.is_active[self.dictionary.constant] = True
        self.amplitudes[was_active & ~self.is_active] = 0

    def _precisions(self, columns: np.ndarray) -> np.ndarray:
        """P. The intercept has a flat prior."""
        variances = np.where(columns == self.dictionary.constant, np.inf, self.variances[columns])
        return self.noise.dispersions[columns] / variances

    def _scores(self, is_counted: np.ndarray) -> np.ndarray:
        atoms, F = Atoms(self.dictionary, is_counted), self.start.copy()
        atoms.add_to(F, self.amplitudes[atoms.columns])
        return F

    def _leverages(self) -> np.ndarray:
        """Each row's, were the atoms orthogonal."""
        atoms, spread = Atoms(self.dictionary, self.is_active), np.zeros(self.F.shape, np.float32)
        diagonal = self.noise.information[atoms.columns] + self._precisions(atoms.columns)
        atoms.add_to(spread, np.tile(1 / diagonal[:, None], LANES), power=2)
        return self.noise.h * spread[:, 0]

    def _form_joint(self, variances: np.ndarray, *row_variances: np.ndarray) -> np.ndarray:
        """Choose the atoms in A, and form their Gram matrix. Returns J, given the rows' parts."""
        signal = variances * self.noise.information
        overlap = signal / (signal + self.noise.dispersions) / self.dictionary.n_peers
        overlap[self.dictionary.constant] = np.inf
        eligible, is_joint = np.flatnonzero(overlap), np.zeros(len(overlap), bool)
        is_joint[eligible[np.argsort(-overlap[eligible], kind="stable")[:MAX_JOINT]]] = True
        atoms, roots = Atoms(self.dictionary, is_joint), np.sqrt([self.noise.h, *row_variances])
        grams = np.zeros((len(roots), len(atoms.columns), len(atoms.columns)))
        for rows, design in atoms.design(len(self.F)):
            for gram, root in zip(grams, roots, strict=True):
                weighted = design * root[rows, None]
                gram += weighted.T @ weighted
        self.joint, self.gram = atoms.columns, grams[0]
        return grams[-1]

    def _newton(
        self,
        is_free: np.ndarray,
        base: np.ndarray,
        n_lanes: int = LANES,
        max_steps: int = MAX_STEPS,
    ) -> Hessian:
        """One Newton step for some atoms, on top of base scores, until so many lanes converge."""
        atoms, noise, self.F = Atoms(self.dictionary, is_free), self.noise, base.copy()
        columns, kept = atoms.columns, is_free[self.joint]
        tables = atoms.add_to(self.F, self.amplitudes[columns])
        g, h = map(self._weighted, self._derivatives())
        precisions = self._precisions(columns)
        residual = -precisions[:, None] * self.amplitudes[columns]
        residual -= atoms.sums(self.output, g, tables, is_change=False)

        precisions += DAMPING * noise.squares[columns]
        joint = np.searchsorted(columns, self.joint[kept])
        block = self.gram[kept][:, kept] + np.diag(precisions[joint])
        whitener = lapack.dtrtri(lapack.dpotrf(block, lower=True)[0], lower=True)[0]
        hessian = Hessian(joint, whitener, noise.information[columns] + precisions, precisions)

        step, direction, last, moved = 0 * residual, 0 * residual, np.ones(LANES), 0 * g
        for n_steps in range(max_steps):
            solved = hessian.solve(residual)
            size = np.einsum("ij,ij->j", residual, solved)
            if n_steps and size[:n_lanes].max() < TOLERANCE * len(columns) * noise.dispersion:
                break
            direction *= size / (last + TINY**2)
            direction += solved
            tables, last = atoms.add_to(change := 0 * g, direction), size
            product = precisions[:, None] * direction
            product += atoms.sums(self.output, h * change, tables, is_change=True)
            length = size / (np.einsum("ij,ij->j", direction, product) + TINY**2)
            step += length * direction
            residual -= length * product
            moved += length.astype(np.float32) * change
        shorter = 1 / max(float(np.abs(moved).max()) / self.loss.max_step, 1)
        self.amplitudes[columns] += shorter * step
        self.F += shorter * moved
        return hessian

    def _solve(self, is_free: np.ndarray) -> None:
        """Find the mode of these atoms, with the others where they are."""
        base = self._scores(~is_free & (np.abs(self.amplitudes) @ np.ones(LANES) > 0))
        for _ in range(1 if self.loss.is_quadratic else 2):
            self._newton(is_free, base)

    def _constrain(self) -> None:
        """Make the worst violator monotone, refit the terms that are still free, and repeat."""
        dictionary, directions = self.dictionary, self.booster.directions
        is_free, is_open = self.is_active.copy(), directions != 0
        while True:
            h = self._weighted(self._derivatives()[1])
            changes = monotone.corrections(dictionary, self.amplitudes, h, directions)
            harm = np.zeros(len(directions))
            for t, change in changes.items():
                term = dictionary.terms[t]
                harm[list(term.features)] += term.tabulate(h)[:, 0] @ change[:, 0] ** 2
            worst = np.argmax(harm * is_open)
            is_last = not (is_open[worst] and harm[worst] > self.noise.dispersion)
            for t, change in changes.items():
                if is_last or worst in dictionary.terms[t].features:
                    monotone.apply(dictionary, t, change, self.amplitudes, self.F)
                    is_free[dictionary.starts[t] : dictionary.starts[t + 1] - 1] = False
            if is_last:
                return
            is_open[worst] = False
            self._solve(is_free)
