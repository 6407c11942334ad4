"""Results on disk. Reading them needs no cluster and no data."""
