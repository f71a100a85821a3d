"""One pass over rows of bits, into sufficient statistics that add across chunks.

Chapter: "The deterministic single scan". Reference: Agarwal et al. (2013), "Mergeable Summaries".

Read `rows` (what every fit to bits starts from), then `tally` (the statistics, and the cell means
that follow). `loops` is the compiled pass, and `regressor` the base of all estimators on bits.
"""
