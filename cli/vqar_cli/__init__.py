"""The `vqar` command."""
