"""Everything that depends on Dask's internals, with a module for each concern.

No other part of mrbench uses an undocumented module, an underscore attribute or the internal
state of Dask. These are the files to read again when Dask's version changes.
"""
