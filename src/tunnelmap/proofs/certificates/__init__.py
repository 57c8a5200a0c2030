"""Conditions under which a network has no critical point."""
