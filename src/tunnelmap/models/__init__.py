"""The model of a sweep: its settings, its blocks, its starting weights and its traces."""
