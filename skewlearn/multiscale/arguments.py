"""What a user may give the booster beside X and y: an offset, and directions for its effects."""

import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

from skewlearn._shared.checks import check_target
from skewlearn._shared.columns import LABELS, Format

MAX_LOG_OFFSET = 50  # A range of e^50 in exposure or in odds means that the log was not taken.


def read_offset(offset: Any, n_rows: int, n_outputs: int = 1) -> np.ndarray | None:
    """One finite number for each row, or None."""
    if offset is None:
        return None
    if n_outputs > 1:
        raise ValueError(
            "offset needs two classes, since it adds to their log odds. Leave it out, or fit "
            "each class against the rest."
        )
    return check_target(offset, n_rows, "offset")


def check_log_scale(offsets: np.ndarray) -> None:
    """Refuse what can only be an exposure itself, given in place of its log."""
    if np.ptp(offsets) > MAX_LOG_OFFSET:
        raise ValueError(
            f"offset runs from {offsets.min():g} to {offsets.max():g}, but it is on the log "
            "scale. For an exposure, pass offset=np.log(exposure)."
        )


def read_directions(
    monotonic_cst: Any, names: Sequence[str], formats: list[Format], n_outputs: int
) -> np.ndarray:
    """1, 0 or -1 for each feature."""
    given: list[Any] = [0] * len(names)
    if hasattr(monotonic_cst, "items"):
        for feature, direction in monotonic_cst.items():
            given[_position(feature, list(names))] = direction
    elif monotonic_cst is not None:
        given = np.array(monotonic_cst, object, ndmin=1).tolist()
        if len(given) != len(names):
            raise ValueError(
                f"monotonic_cst has {len(given)} values, but X has {len(names)} columns. Give "
                "one for each column, or a dict of the columns to constrain."
            )

    for name, direction, format in zip(names, given, formats, strict=True):
        if not isinstance(direction, numbers.Real) or direction not in (1, 0, -1):
            raise ValueError(
                f"monotonic_cst has {direction!r} for {name!r}. Use 1 for an effect that rises, "
                "-1 for one that falls, or 0."
            )
        if direction and format.kind == LABELS:
            raise ValueError(
                f"monotonic_cst constrains {name!r}, which holds text or categories. Remove that "
                "constraint or, if the labels have an order, replace them by numbers."
            )
    if any(given) and n_outputs > 1:
        raise ValueError(
            "monotonic_cst needs two classes, since it constrains their log odds. Leave it out, "
            "or fit each class against the rest."
        )
    return np.array(given, int)


def _position(feature: Any, names: list[str]) -> int:
    if str(feature) in names:  # A frame's columns may be named by numbers.
        return names.index(str(feature))
    if isinstance(feature, numbers.Integral) and 0 <= int(feature) < len(names):
        return int(feature)
    raise ValueError(
        f"monotonic_cst names {feature!r}, which is not a column of X. Use a position, or one of "
        f"these: {', '.join(names)}."
    )
