"""`vqar demo` and its data."""
