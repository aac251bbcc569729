"""Groups the records of an import into conversations, puts them in order and removes repeats."""
