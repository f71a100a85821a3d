"""What each round added and how well it did: the record that becomes the model."""

import numpy as np
from scipy import sparse

# A stage's weight in the average is exp(-rows * excess / 4): the square root of its held-out
# likelihood under normal noise. The root allows for that error being noisy itself.
TEMPERATURE = 4
NO_ERROR = 1e-30  # Stands for an exact fit, which nothing may be divided by.


class History:
    """The rounds of the model on all rows, with the inner folds' error before and after each."""

    def __init__(self, first_error: float) -> None:
        # For each term visited, by its place: its amplitudes and then a constant, in each output.
        self.rounds: list[dict[int, np.ndarray]] = []
        self.errors = [first_error]

    def __len__(self) -> int:
        return len(self.rounds)

    def append(self, added: dict[int, np.ndarray], error: float) -> None:
        self.rounds.append(added)
        self.errors.append(error)

    def go_back_to(self, n_rounds: int) -> None:
        del self.rounds[n_rounds:], self.errors[n_rounds + 1 :]

    def used_terms(self) -> set[int]:
        """The terms to which some atom was added."""
        return {t for added in self.rounds for t, part in added.items() if part[:, :-1].any()}

    def keep_terms(self, kept: list[int], first_shape: tuple[int, int]) -> None:
        """Forget the other terms, which must be unused. `first_shape` is that of term 0's part."""
        for number, added in enumerate(self.rounds):
            # Another lane may have moved such a term, and taken this lane's constant along.
            constant = sum(added[t][:, -1] for t in added if t not in kept)
            added.setdefault(0, np.zeros(first_shape, np.float32))[:, -1] += constant
            self.rounds[number] = {new: added[t] for new, t in enumerate(kept) if t in added}

    def amplitudes(self, n_atoms: list[int], n_outputs: int, n_rows: int) -> sparse.csr_array:
        """The rounds, each scaled by its share, in the layout of `AdditiveModel.amplitudes`."""
        starts = np.cumsum([0, *(n + 1 for n in n_atoms)])
        values, columns = [np.zeros(0, np.float32)], [np.zeros(0, int)]
        for added, share in zip(self.rounds, self._shares(n_rows), strict=True):
            for k in range(n_outputs):
                row = np.zeros(starts[-1], np.float32)
                for t, part in added.items():
                    row[starts[t] : starts[t + 1]] = part[k]
                columns.append(np.flatnonzero(row != 0))
                values.append(row[columns[-1]] * share)
        row_starts = np.cumsum([len(part) for part in values])
        parts = np.concatenate(values), np.concatenate(columns), row_starts
        return sparse.csr_array(parts, shape=(len(self) * n_outputs, starts[-1]))

    def _shares(self, n_rows: int) -> np.ndarray:
        """The share of each round to keep.

        On few rows the lowest held-out error is partly luck, so the model is the average of the
        stages, with weights that fall exponentially in their excess error. On many it is the last.
        A round is in every stage from its own on, so its share is the weight of them all.
        """
        excess = np.array(self.errors) / max(self.errors[-1], NO_ERROR) - 1
        weights = np.exp(-excess * n_rows / TEMPERATURE)
        from_each_stage_on = np.cumsum(weights[::-1])[::-1]
        return from_each_stage_on[1:] / weights.sum()
