"""Finds the points at which a network's gradient is zero."""
