"""Each command parses its options, calls one function and prints. Heavy imports wait for it."""
