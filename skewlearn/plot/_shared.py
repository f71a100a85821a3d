"""What the plots have in common."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes

BLUE, RED, GREY = "#0072B2", "#D55E00", "#999999"
VISIBLE = 0.5  # The least opacity of a cell whose value sets the scale of colours.


def axes(ax: "Axes | None") -> "Axes":
    """The given Axes, or a new one. matplotlib is slow to import, so it waits until now."""
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt

    return plt.subplots(layout="constrained")[1]


def literal(text: object) -> str:
    """A user's name or label, escaped so that matplotlib does not read it as maths."""
    return str(text).replace("$", r"\$")


def label_rows(ax: "Axes", names: Iterable[object]) -> None:
    """Name the rows 0, 1, 2, ... of a plot, from the top down."""
    labels = [literal(name) for name in names]
    ax.set_yticks(range(len(labels)), labels)
    ax.set_ylim(max(len(labels), 1) - 0.4, -0.6)


def heat_map(
    ax: "Axes", x: Any, y: Any, table: np.ndarray, label: str, opacity: np.ndarray | None = None
) -> None:
    """Colour table[i, j] at (x[i], y[j]): red above 0 and blue below, over grey for no value."""
    shown = table if opacity is None else table[opacity >= VISIBLE]
    reach = np.nanmax(np.abs(shown), initial=0) or 1.0
    ax.set_facecolor("0.85")
    mesh = ax.pcolormesh(x, y, table.T, cmap="RdBu_r", vmin=-reach, vmax=reach)
    ax.figure.colorbar(mesh, ax=ax, label=label)
    if opacity is not None:
        mesh.set(alpha=opacity.T)
