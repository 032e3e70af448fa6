"""The record of a run: its fields, ids, files and scores. NumPy and pandas only."""
