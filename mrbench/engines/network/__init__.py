"""Measures the links between hosts, through whatever transport an engine has."""
