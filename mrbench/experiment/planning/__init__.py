"""What a run would need and cost, worked out before anything is started."""
