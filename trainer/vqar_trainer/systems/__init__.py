"""What can answer questions: a run, or a results file."""
