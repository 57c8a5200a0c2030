"""Decides whether a region reaches the boundary, by splitting the domain into boxes."""
