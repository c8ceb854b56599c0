"""Times vqar beside what researchers run today. docs/speed.md gives the method and figures."""
