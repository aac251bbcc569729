"""What a home keeps on disk: artifacts and their keys, run records, locks, and the tables' schemas."""
