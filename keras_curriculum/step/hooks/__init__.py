"""Seeing into Keras's training step, and leaving no trace in the model."""
