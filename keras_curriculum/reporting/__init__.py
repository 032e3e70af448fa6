"""TensorBoard, plots, the HTML report and the command line."""
