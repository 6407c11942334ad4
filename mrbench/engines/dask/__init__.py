"""The Dask engine: stages are bags, and the shuffle is Dask's peer-to-peer service."""
