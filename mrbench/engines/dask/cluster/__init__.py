"""Dask's scheduler and workers on the nodes: starting them, or joining ones that are up."""
