"""What the boosting paper's schedule saves, against searching more widths in every round."""

import numpy as np

from benchmarks.harness import Comparison, timed
from skewlearn import ScaleSpaceBooster, datasets

PAPER_SETS = datasets.NAMES[:5]  # The rest of the bundled sets are not the boosting paper's.


def tables(quick: bool) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000 if quick else 100_000, 8))
    simulated = X, rng.normal(np.sin(2 * X).sum(axis=1))
    paper = {name: datasets.load(name, return_X_y=True) for name in PAPER_SETS}
    return paper | {"simulated": simulated}


def seconds(X: np.ndarray, y: np.ndarray, schedule: str) -> float:
    model = ScaleSpaceBooster(n_rounds=50, schedule=schedule)
    return timed(model.fit, X, y, repeats=3)[0]


def schedules(quick: bool) -> Comparison:
    rows = []
    for name, (X, y) in tables(quick).items():
        ScaleSpaceBooster(n_rounds=1).fit(X, y)  # Loads the compiled code before the timing.
        rows.append(
            {
                "set": name,
                "rows": len(y),
                "schedule s": seconds(X, y, "scale-space"),
                "halvings s": seconds(X, y, "exhaustive"),
            }
        )
    method = (
        "50 rounds of `ScaleSpaceBooster`, on the boosting paper's sets and on a simulated table "
        "of eight features."
    )
    return Comparison("The paper's schedule against a search of widths", method, rows, [])


COMPARISONS = [schedules]
