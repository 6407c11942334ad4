"""Grep: each distinct match of a regular expression in word count's text, with its count."""
