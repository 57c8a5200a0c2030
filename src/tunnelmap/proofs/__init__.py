"""Proved bounds on a network, and the verdicts that follow from them."""
