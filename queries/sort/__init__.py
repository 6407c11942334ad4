"""Sort: TeraGen's records, ordered by their keys and written to files."""
