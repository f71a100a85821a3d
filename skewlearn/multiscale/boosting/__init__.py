"""The booster's solver. Nothing here is needed to predict, so all of it is free to be tuned.

Read `rounds`, which lower one of the `losses`. A round visits `terms`, whose compiled loops are in
`tables`, keeps them `monotone` if asked, and adds to the `history`. `pairs` chooses the pairs, and
`all_rows` brings in the rows beyond the sample.
"""
