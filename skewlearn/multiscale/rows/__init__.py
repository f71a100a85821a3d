"""The rows as the booster holds them.

They lie in `chunks`, in memory or on a cluster. A fit draws a `sample` of them, and adds the `rare`
ones that it would miss. The user's `groups` decide the inner folds.
"""
