"""The pages of the explorer. Each is made from its address alone."""
