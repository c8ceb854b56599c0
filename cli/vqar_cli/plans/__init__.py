"""`vqar run`: plans, their check, and the built-in ones."""
