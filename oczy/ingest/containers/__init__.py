"""Records from bytes: archives, JSON, CSV, Parquet and workbooks."""
