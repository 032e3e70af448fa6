"""Highway layers, their gates, and pruning."""
