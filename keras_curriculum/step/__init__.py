"""What happens inside and beside the training step: measuring, weighting and inference."""
