"""Other systems that run the reference SQL on one node, to set our times against."""
