"""From a policy's plan to the data set that `fit` gets."""
