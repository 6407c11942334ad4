"""Following a run: what its driver records, and what `status` makes of that."""
