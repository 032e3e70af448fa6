"""What every feature costs, through every interface, against plain Keras."""
