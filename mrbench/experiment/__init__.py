"""From options to stored results: the work behind the command line and the Python API."""
