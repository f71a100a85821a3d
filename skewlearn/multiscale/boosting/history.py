"""What each round added and how well it did: the record that becomes the model."""

from operator import itemgetter
from typing import NamedTuple

import numpy as np
from scipy import sparse

# A stage's weight in the average is exp(-rows * excess / 4): the square root of its held-out
# likelihood under normal noise. The root allows for that error being noisy itself.
TEMPERATURE = 4
NO_ERROR = 1e-30  # Stands for an exact fit, which nothing may be divided by.


class Added(NamedTuple):
    """What one visit added to a term: a row for each output, of amplitudes and then a constant.

    Few atoms move in a visit, so only their entries are kept.
    """

    places: np.ndarray  # In the rows laid end to end.
    values: np.ndarray
    width: int

    def has_atoms(self) -> bool:
        return bool(self.values[(self.places + 1) % self.width > 0].any())


Visits = list[tuple[int, Added]]  # One round's, each with the place of its term.


class History:
    """The rounds, each averaged over the lanes, and the folds' error before and after each."""

    def __init__(self, first_error: float) -> None:
        self.rounds: list[Visits] = []
        self.errors = [first_error]

    def __len__(self) -> int:
        return len(self.rounds)

    def append(self, added: Visits, error: float) -> None:
        self.rounds.append(added)
        self.errors.append(error)

    def go_back_to(self, n_rounds: int) -> None:
        del self.rounds[n_rounds:], self.errors[n_rounds + 1 :]

    def used_terms(self) -> set[int]:
        """The terms to which some atom was added."""
        used: set[int] = set()
        for added in self.rounds:
            used.update(t for t, part in added if t not in used and part.has_atoms())
        return used

    def keep_terms(self, kept: list[int], n_first_atoms: int) -> None:
        """Forget the others, which must be unused. Term 0, with so many atoms, must be kept."""
        new_places, width = {t: new for new, t in enumerate(kept)}, n_first_atoms + 1

        def moved(t: int, part: Added) -> tuple[int, Added]:
            if t in new_places:
                return new_places[t], part
            # Another lane may have moved such a term, and taken this lane's constant along.
            outputs = part.places // part.width  # Its other values are 0.
            return 0, Added(outputs * width + n_first_atoms, part.values, width)

        self.rounds = [[moved(*visit) for visit in added] for added in self.rounds]

    def amplitudes(self, n_atoms: list[int], n_outputs: int, n_rows: float) -> sparse.csr_array:
        """The rounds, each scaled by its share, in the layout of `AdditiveModel.amplitudes`."""
        widths = np.add(n_atoms, 1)
        shape = len(self) * n_outputs, widths.sum()
        visits = [
            (number, *visit)
            for number, added in enumerate(self.rounds)
            for visit in sorted(added, key=itemgetter(0))
        ]
        if not visits:
            return sparse.csr_array(shape)
        numbers, terms, parts = zip(*visits, strict=True)
        number, term = np.repeat([numbers, terms], [len(part.places) for part in parts], axis=1)
        output, atom = np.divmod(np.concatenate([part.places for part in parts]), widths[term])
        values = np.concatenate([part.values for part in parts]) * self._shares(n_rows)[number]
        rows, columns = number * n_outputs + output, (np.cumsum(widths) - widths)[term] + atom
        amplitudes = sparse.csr_array((values, (rows, columns)), shape=shape)
        amplitudes.eliminate_zeros()
        return amplitudes

    def _shares(self, n_rows: float) -> np.ndarray:
        """The share of each round to keep.

        On few rows the lowest held-out error is partly luck, so the model is the average of the
        stages, with weights that fall exponentially in their excess error. On many it is the last.
        A round is in every stage from its own on, so its share is the weight of them all.
        """
        excess = np.array(self.errors) / max(self.errors[-1], NO_ERROR) - 1
        weights = np.exp(-excess * n_rows / TEMPERATURE)
        from_each_stage_on = np.cumsum(weights[::-1])[::-1]
        return from_each_stage_on[1:] / weights.sum()
