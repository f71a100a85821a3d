"""From boosted curves to effects with bands. "Effects to publish" derives it.

Boosting has one threshold for all features, so one that needs narrow bumps lets the others fit
noise. The `last_round` is therefore a `refit` of each feature. It measures the `noise` at the
nodes, learns the feature's own `scales`, and takes the mean of the `posterior`, which also gives
the `bands`. How much of a pair belongs to each of its features follows from their `dependence`.
"""
