"""The figures of one network."""
