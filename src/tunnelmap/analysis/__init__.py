"""Figures of a study, and of one network."""
