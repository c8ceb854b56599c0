"""A run's folder: its settings, weights and record."""
