"""The user's data: sources with stable row numbers, and from a plan to batches."""
