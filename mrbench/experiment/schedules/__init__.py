"""What each command measures, and in which order. The runner does the rest."""
