"""Runs plans: on Dask workers to time them, or in this process to debug them."""
