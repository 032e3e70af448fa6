"""Wires sources, policies, the tap and the record into `fit`."""
