"""Pairing each row of a Dask X with its y and its weight, for `skewlearn.distributed`.

Rows are matched by position. An index serves to check the positions, never to match them.

Read `order` (when the positions cannot be trusted) and `pairing` (cutting all in the same places).
Both import Dask, so the rest of the package imports them only inside functions.
"""
