"""A model as a flat list of scalar operations, and the operations themselves."""
