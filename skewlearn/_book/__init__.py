"""What the book's chapters share. It ships with the package so that a chapter runs anywhere.

`figures` sets their style, `claims` passes results to the prose, and `data` fetches their files.
"""

from skewlearn._book.claims import decide, quote
from skewlearn._book.data import data_file
from skewlearn._book.figures import COLOURS, draw_lattice, frame, use_style

__all__ = ["COLOURS", "data_file", "decide", "draw_lattice", "frame", "quote", "use_style"]
