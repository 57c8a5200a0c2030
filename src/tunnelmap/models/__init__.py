"""Architectures, initial weights, folding and the exchange format."""
