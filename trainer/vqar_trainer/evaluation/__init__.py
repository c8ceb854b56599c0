"""Answering questions with a run, and scoring any model's answers."""
