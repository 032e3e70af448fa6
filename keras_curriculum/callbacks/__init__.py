"""Wires sources, policies, the step and the record into `fit`."""
