"""Brings turns into a dataset: from users' files, from label sheets, and from the endpoint."""
