"""`vqar report`: systems side by side, as text and as one HTML page."""
