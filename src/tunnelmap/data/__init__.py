"""Data sets, each with its domain."""
