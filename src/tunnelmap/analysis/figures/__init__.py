"""The figures of a network and of a study."""
