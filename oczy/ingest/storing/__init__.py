"""Puts assembled conversations into a dataset, beside what it holds of them."""
