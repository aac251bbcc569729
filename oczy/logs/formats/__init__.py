"""Internal. One reader for each kind of file, and one for each shape of record."""
