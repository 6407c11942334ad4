"""Data sets: making them, finding them, and reading them in splits."""
