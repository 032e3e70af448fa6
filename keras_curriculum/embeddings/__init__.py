"""One vector per example, and what follows from their distances. NumPy only."""
