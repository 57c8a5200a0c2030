"""The study folder: keys, shards, the tables derived from them, and loading."""
