"""The unreduced loss and the tap in the training step. All backend differences live here."""
