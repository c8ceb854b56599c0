"""From artifacts to batches."""
