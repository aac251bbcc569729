"""DuckDB over the stored tables: the metrics of sql/, the users' views, and the comparison of runs."""
