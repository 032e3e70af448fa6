"""The record, its file format, scores and label issues. NumPy and pandas only."""
