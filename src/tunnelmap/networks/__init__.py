"""A network as it is judged: what it computes, and where."""
