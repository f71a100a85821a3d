"""The booster's solver. Nothing here is needed to predict, so all of it is free to be tuned.

Read `fit`, then `rounds`. A round visits `terms`, whose compiled loops are in `tables`, and adds
to the `history`. `pairs` chooses the pairs, and `all_rows` brings in the rows beyond the sample.
"""
