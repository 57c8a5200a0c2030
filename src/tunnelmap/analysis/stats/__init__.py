"""Rates, crossovers and their intervals."""
