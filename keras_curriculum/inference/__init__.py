"""Passes of a trained model over a whole data set, or over the examples of a report."""
