"""The paper's other results, as functions of a network."""
