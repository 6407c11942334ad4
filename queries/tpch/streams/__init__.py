"""TPC-H's throughput test: the streams' orders, the update sets and the refresh functions."""
