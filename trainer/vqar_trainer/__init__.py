"""Models, batches, methods, the training loop and evaluation."""
