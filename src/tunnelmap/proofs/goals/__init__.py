"""What counts as closed: one module for each kind of goal."""
