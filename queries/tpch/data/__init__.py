"""TPC-H's tables as files: generating them, and opening and checking those of users."""
