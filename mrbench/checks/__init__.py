"""Checks answers against DuckDB running the reference SQL on the same files."""
