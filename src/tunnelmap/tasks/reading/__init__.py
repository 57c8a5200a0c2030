"""Turns a user's points into a table with an inner class and anchors."""
