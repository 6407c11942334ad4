"""Shows results: as tables on a terminal, and with figures in reports and notebooks."""
