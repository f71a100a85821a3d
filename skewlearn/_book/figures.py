"""The style of the book's figures, and those that several chapters draw."""

import html
import io
from collections.abc import Mapping
from itertools import combinations

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from skewlearn.walsh.terms import Term

# One colour for each method throughout, from the Okabe-Ito and Tol colour-blind-safe palettes.
COLOURS = {
    "truth": "#000000",
    "data": "#999999",
    "mean": "#777777",
    "plain": "#D55E00",
    "centred": "#E69F00",
    "resampling": "#56B4E9",
    "dss": "#0072B2",
    "debiased": "#009E73",
    "sparse": "#CC79A7",
    "lasso": "#999933",
    "bayesian": "#332288",
    "trees": "#882255",
    "scale-space": "#0072B2",
    "static": "#D55E00",
    "random": "#E69F00",
    "exhaustive": "#CC79A7",
    "multiscale": "#009E73",
}


def use_style() -> None:
    """Set matplotlib's defaults to the book's."""
    cycle = [COLOURS[name] for name in ("dss", "plain", "debiased", "sparse", "centred")]
    plt.rc("figure", figsize=(7, 3.4), dpi=110)
    plt.rc("figure.constrained_layout", use=True)
    plt.rc("font", size=10)
    plt.rc("axes", titlesize=10, prop_cycle=f"cycler(color={cycle})")
    plt.rc("axes.spines", top=False, right=False)
    plt.rc("legend", frameon=False, fontsize=9)


def frame(figure: Figure, label: str) -> None:
    """Show one frame of a cell tagged `slider`. The page puts `label` beside the slider."""
    from IPython import get_ipython
    from IPython.display import HTML, Image, display

    image = io.BytesIO()
    figure.savefig(image, format="png")
    plt.close(figure)
    display(HTML(f'<span class="frame-label">{html.escape(label)}</span>'))
    shell = get_ipython()  # The frame keeps any metadata that it would store with the figure.
    metadata = shell and shell.display_formatter.mimebundle_formatter(figure)[1]
    display(Image(image.getvalue()), metadata=metadata)


def draw_lattice(ax: Axes, means: Mapping[Term, float], true: Term, colour: str) -> None:
    """The terms of four bits by order, as discs whose areas are `means`, with `true` ringed."""
    places: dict[Term, tuple[float, int]] = {}
    for order in range(5):
        terms = list(combinations(range(4), order))
        places |= {term: (at - (len(terms) - 1) / 2, order) for at, term in enumerate(terms)}
    for small, large in combinations(places, 2):
        if len(set(small) ^ set(large)) == 1:
            ax.plot(*zip(places[small], places[large], strict=True), color="0.8", lw=0.8, zorder=0)
    full = 620  # The area of a mean of 1, in square points: the largest that does not overlap.
    for term, (x, y) in places.items():
        ax.scatter(x, y, full, "white", edgecolors="black" if term == true else "0.8")
        ax.scatter(x, y, full * abs(means.get(term, 0)), colour, alpha=0.55, linewidths=0)
        ax.text(x, y, "".join(map(str, term)) or "∅", ha="center", va="center", size=8)
    ax.set(xlim=(-3, 3), ylim=(-0.5, 4.5), xticks=[], yticks=range(5), ylabel="order")
    ax.spines["bottom"].set_visible(False)
