"""Where work runs. Each module yields a Dask client and takes its workers down afterwards."""
