"""Measures what every worker slot does during an execution."""
