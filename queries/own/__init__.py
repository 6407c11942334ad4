"""The user's own plans, and the user's own tables."""
