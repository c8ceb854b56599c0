"""One module per artifact: its schema, its writer and its reader."""
