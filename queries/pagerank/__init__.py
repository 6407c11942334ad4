"""PageRank: the rank of every page of a graph, after some iterations."""
