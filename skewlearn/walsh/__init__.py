"""The Walsh-Fourier algebra of functions of bits, with no statistics.

Chapters: "The Walsh basis" and "Trees and Shapley values". Reference: O'Donnell (2014), "Analysis
of Boolean Functions".

Read `terms` and `transform`, then `spectrum`, which also changes the basis. `bits` checks users'
rows, `bitsets` finds the rows on which a term is odd, and `evaluate` sums a spectrum over them.
`readers` takes the trees out of other libraries' models, `ensembles` finds their spectrum, and
`trees` turns a spectrum back into one tree. `shapley` attributes a prediction to the bits.
"""
