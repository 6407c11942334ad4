"""What stored results mean. It reads records only, so it needs no cluster and no data."""
