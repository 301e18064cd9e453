"""The work on rules that are given: ranking, pruning, scoring and predicting."""
