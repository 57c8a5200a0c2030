"""Proved bounds on a model's value and derivatives over boxes."""
