"""The dry run: what a run would need and cost, worked out before anything is started."""
