"""Labels from an upstream model, and how far they agree with those by people."""
