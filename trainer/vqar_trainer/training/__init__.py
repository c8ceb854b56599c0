"""Setting a run up, the loop and the optimiser."""
