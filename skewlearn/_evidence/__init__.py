"""What the rows are worth as evidence, for the methods that choose a model from them.

Read `hashes` (how equal rows are found), `copies` (when they count one by one), `folds` (how they
are dealt) and `wild` (when a few rows drown the rest). `bits` prepares rows of bits with all that,
for every solver alike, and says which terms they identify. `marks` finds the rows that a term rests
on. `labels` warns of text columns that are worth nothing, and `classes` checks a classifier's y.
"""
