"""One pass over rows of bits, into sums that add. "The single scan" derives it.

Read `rows` (what every fit to bits starts from), then `tally` (the sums, and the cells that follow
from them). `loops` is the compiled pass, and `regressor` the base of all estimators on bits.
"""
