"""Pairing each row of a Dask X with its y and its weight, for `skewlearn.distributed`.

Rows are matched by position. But Dask promises no order after a shuffle, and runs the shuffle again
for each collection that is computed on its own. So an index serves to check the positions, never to
match them.

Read `history` (what Dask did to the rows), `order` (when two inputs are known to agree) and
`pairing` (cutting them in the same places). Chapter 13 uses it. These modules import Dask, so the
rest of the package imports them only inside functions.
"""
