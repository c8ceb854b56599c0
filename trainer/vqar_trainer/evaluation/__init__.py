"""Answers in, figures out. It knows systems, and no models."""
