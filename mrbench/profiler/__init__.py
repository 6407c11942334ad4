"""Records what every slot does during an execution, and turns that into tables, for any engine."""
