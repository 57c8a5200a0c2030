"""The figures of many networks."""
