"""The fused CPU engine: one network in each vector lane."""
