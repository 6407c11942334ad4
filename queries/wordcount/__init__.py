"""Word count: every word of a text, with its count."""
