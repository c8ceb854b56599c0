"""What can answer questions: a run, a hub model, a server, a function, a results file."""
