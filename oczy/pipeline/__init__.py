"""Runs stages against the store: the graph, settings, keys, staleness, the runner, and erasure."""
