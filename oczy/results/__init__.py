"""Internal. DuckDB over the stored Parquet files."""
