"""Internal. What oczy keeps on disk: artifacts, their keys, and run records."""
