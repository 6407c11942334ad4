"""22 queries derived from TPC-H, each a plan beside its reference SQL."""
