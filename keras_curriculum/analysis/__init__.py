"""Work that takes a trained model or whole training runs."""
